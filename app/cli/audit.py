"""`audit`: the auditor's questions."""

from typer import Typer

commands = Typer()
