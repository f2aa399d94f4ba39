"""The command line and the HTTP service: parse, call, print."""
