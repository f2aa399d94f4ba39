"""`python -m douane.app` is the `douane` command."""

from .cli import program

program()
