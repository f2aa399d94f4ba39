"""The HTTP service. It follows the ledger, and knows neither MLflow nor Prefect."""
