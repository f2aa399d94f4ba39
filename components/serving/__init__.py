"""Packaged models and their answers."""
