"""The library behind the flows and the commands."""
