"""Work on blocks of rows, on all cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

BLOCK_ROWS = 1024
"""Enough to hide Python's overhead, and few enough for a block's features to stay in the cache."""

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """As many as NUMBA_NUM_THREADS says, or else as this process may use: in a container, its quota."""
    import joblib

    return int(os.environ.get("NUMBA_NUM_THREADS") or joblib.cpu_count())


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply a function that releases the GIL.

    Unlike numba's own pool, these threads sleep while they wait, and any number of callers may use them.
    """
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, items))


def map_blocks(function: Callable[[list[str]], Result], texts: pl.Series) -> list[Result]:
    """Apply it to each block of the texts. No texts are one empty block."""
    starts = range(0, max(len(texts), 1), BLOCK_ROWS)
    return map_threads(lambda start: function(texts.slice(start, BLOCK_ROWS).to_list()), starts)
