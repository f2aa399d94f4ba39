"""`serve`: answers over HTTP."""

from typer import Typer

commands = Typer()
