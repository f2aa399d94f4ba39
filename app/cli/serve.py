"""`serve`: answers over HTTP."""

import os
from typing import Annotated

from typer import Option, Typer

from ..service.options import Options
from .terminal import terminal

commands = Typer()


@commands.command()
def serve(
    host: Annotated[
        str, Option(envvar="DOUANE_HOST", help="Anything but loopback needs the variable DOUANE_TOKEN.")
    ] = Options.host,
    port: Annotated[
        int, Option(envvar="DOUANE_PORT", min=0, max=65535, help="0 takes a free one.")
    ] = Options.port,
    model: Annotated[str | None, Option(envvar="DOUANE_MODEL", help="Default: every model.")] = None,
    precedents: Annotated[
        bool, Option("--precedents", envvar="DOUANE_PRECEDENTS", help="Let callers see similar declarations.")
    ] = False,
    max_megabytes: Annotated[
        float, Option(envvar="DOUANE_MAX_MEGABYTES", min=0.001, help="The largest body.")
    ] = Options.max_megabytes,
    max_rows: Annotated[
        int, Option(envvar="DOUANE_MAX_ROWS", min=1, help="The most rows in a request.")
    ] = Options.max_rows,
    max_queue: Annotated[
        int, Option(envvar="DOUANE_MAX_QUEUE", min=1, help="The most requests in progress.")
    ] = Options.max_queue,
) -> None:
    """Answer over HTTP with the champions, following promotions and rollbacks."""
    # Never a flag: every user of the machine can read a command line.
    token = os.environ.get("DOUANE_TOKEN", "").strip() or None
    options = Options(host, port, token, model, precedents, max_megabytes, max_rows, max_queue)
    from ..service.api import serve as run

    def announce(url: str) -> None:
        terminal.show({"url": url}, f"Open {url} to try it, or {url}/docs for the API. Ctrl-C stops it.")
        terminal.output.flush()

    run(terminal.workspace(), options, announce)
