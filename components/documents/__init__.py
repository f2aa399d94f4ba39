"""From scanned trade documents to checked fields."""
