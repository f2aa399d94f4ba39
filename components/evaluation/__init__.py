"""Metrics, the gate, label screening and drift."""
