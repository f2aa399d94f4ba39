"""The steps of a retrain, as plain functions. The flow puts them in order."""
