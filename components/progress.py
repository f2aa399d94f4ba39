"""Progress on standard error: a bar on a terminal, a line for each step elsewhere."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def printable(text: str) -> str:
    """Without control characters, so that users' text cannot drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def step(description: str) -> Iterator[Callable[[float], None]]:
    """Show that something is under way. Yields a function that takes the share done, from 0 to 1."""
    if not sys.stderr.isatty():
        say(description)
        yield lambda share: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task(printable(description), total=None)
        yield lambda share: progress.update(bar, total=1, completed=share)
        progress.update(bar, total=1, completed=1)
