"""Random numbers that belong to a row's goods, and not to its place among the rows.

So a few new rows leave the order and the dropout of all the others as they were. Otherwise each retrain
would have luck of its own, and the luckiest champion would beat its equals at the gate for months.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Lots = NDArray[np.uint64]


def lots_of(groups: pl.Series, seed: int) -> Lots:
    """One for each row. Those of one group are unrelated, so that its rows are not learned in a run."""
    repeats = groups.to_frame("group").select(pl.int_range(pl.len(), dtype=pl.UInt64).over("group"))
    return redrawn(redrawn(groups.to_numpy().astype(np.uint64), seed), repeats.to_series().to_numpy())


def redrawn(lots: Lots, turn: int | Lots) -> Lots:
    """Each lot's random number at some turn, by SplitMix64."""
    mixed = lots + (np.array(turn, np.uint64, ndmin=1) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed
