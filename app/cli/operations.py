"""Running unattended."""

from typer import Typer

commands = Typer()
