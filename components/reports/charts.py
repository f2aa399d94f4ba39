"""The geometry of the charts that the templates draw as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

CURVE_POINTS = 120
LEAST_ACCEPTED = 20
"""The precision of fewer rows than this is noise."""


@dataclass(frozen=True)
class Axis:
    """Round ticks that span some shares."""

    ticks: list[float]

    @classmethod
    def around(cls, values: Iterable[float]) -> Axis:
        low, *_, high = sorted([*values] * 2)
        step = next(step for step in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if high - low <= 5 * step)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([round(tick * step, 3) for tick in range(min(first, last - 1), last + 1)])

    def place(self, value: float, start: float = 6, end: float = 94) -> float:
        """Where a value lies when the ticks run from `start` to `end`, by default in percent of a width."""
        return round(start + (end - start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def precision_curve(confidence: pl.Series, right: pl.Series) -> list[tuple[float, float]]:
    """The share accepted and the precision, as the threshold falls. Equal confidences go together."""
    levels = pl.DataFrame({"confidence": confidence, "right": right}).group_by("confidence")
    table = levels.agg(pl.len(), pl.col("right").sum()).sort("confidence", descending=True)
    accepted, hits = table["len"].cum_sum().to_numpy(), table["right"].cum_sum().to_numpy()
    if len(right) < LEAST_ACCEPTED:
        return []
    points = np.unique(np.searchsorted(accepted, np.linspace(LEAST_ACCEPTED, len(right), CURVE_POINTS)))
    return [(float(accepted[at] / len(right)), float(hits[at] / accepted[at])) for at in points]
