"""Prefect flows: recipes that read downwards and hold no modelling logic."""
