"""From a delivered file to the rows that a model learns from."""
