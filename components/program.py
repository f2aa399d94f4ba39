"""How douane's own processes run: with little garbage collection, and no teardown."""

import atexit
import gc
import os
import sys
from collections.abc import Callable

ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
"""At Python's default, importing the stack sets off full collections that find nothing."""


def run_program(main: Callable[[], object]) -> None:
    """Run `main` and the exit handlers that it registers, then end the process with its status.

    Tearing down the stack's modules takes seconds, and aborts if one of Prefect's threads wakes meanwhile.
    """
    status = 1

    @atexit.register  # Before any of `main`'s, so that it runs after them.
    def leave() -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        main()
        status = 0
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise
