"""The `douane` command. Each command imports what it needs as it runs, so that the light ones stay quick."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from ...components.errors import DouaneError
from ...components.program import run_program
from ...components.progress import say
from . import answers, audit, broker, decisions, demo, documents, learning, operations, serve
from .terminal import terminal

FULL_DISK = 2**26

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)

for module in (demo, learning, answers, broker, documents, decisions, audit, operations, serve):
    app.add_typer(module.commands)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"douane {version('douane')}", file=terminal.output)
        raise typer.Exit


@app.callback()
def options(
    root: Annotated[Path, typer.Option("-C", metavar="DIR", help="The workspace.")] = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the release.")
    ] = False,
) -> None:
    """Retrain customs models when data arrives, promote them on evidence, and trace where they came from."""
    terminal.root, terminal.as_json = root, as_json


def _shared_options_first(arguments: Sequence[str]) -> list[str]:
    """Let `-C` and `--json` stand after the command as well as before it."""
    shared, rest, remaining = [], [], iter(arguments)
    for argument in remaining:
        if argument == "--":
            rest += [argument, *remaining]
        elif argument == "-C":
            shared += [argument, next(remaining, "")]
        elif argument == "--json":
            shared.append(argument)
        else:
            rest.append(argument)
    return shared + rest


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = _shared_options_first(sys.argv[1:] if arguments is None else arguments)
    terminal.output = sys.stdout
    try:
        with redirect_stdout(sys.stdout if "--help" in arguments else sys.stderr):
            app(arguments, prog_name="douane")
    except DouaneError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except Exception as error:
        # Each library has an exception of its own for a full disk.
        full = terminal.root.is_dir() and shutil.disk_usage(terminal.root).free < FULL_DISK
        if not (full or isinstance(error, OSError)):
            raise
        cause = f"The workspace's disk is full ({error})" if full else error
        say(f"Error: {cause}. Nothing that was recorded is lost: mend that, and run the command again.")
        sys.exit(1)


def program() -> None:
    run_program(main)
