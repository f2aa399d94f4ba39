"""Whether new rows still look like the holdout that a model was calibrated on."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import bdtr, chdtrc

from ..serving.model import Manifest

NOTABLE = 0.1
"""The usual reading of the population stability index, which the distance here estimates."""
SIGNIFICANCE = 0.001
LEAST_EXPECTED = 5

BINS = {
    "words": (pl.col("familiarity") * 4).floor(),
    "length": (pl.col("text").str.len_chars() + 1).log(2).floor(),
    "labels": pl.col("path").list.first(),
    "confidence": (pl.col("confidence") * 10).floor(),
}


@dataclass(frozen=True)
class Drift:
    distances: dict[str, float]
    drifted: list[str]
    """What has moved beyond doubt. `precision` means that accepted rows no longer keep the promise."""


def profile(scored: pl.DataFrame) -> dict[str, dict[str, int]]:
    """Histograms of scored rows, in which a group counts once."""
    rows = scored.unique("group", keep="first")
    return {
        name: dict(sorted(rows.group_by(bins.cast(pl.String).alias("bin")).len().iter_rows()))
        for name, bins in BINS.items()
    }


def drift(manifest: Manifest, unseen: pl.DataFrame) -> Drift:
    """`unseen` are scored rows of goods that the model never trained on, as the holdout's were."""
    tests = {name: _compare(manifest.profile[name], counts) for name, counts in profile(unseen).items()}
    drifted = [name for name, (distance, p) in tests.items() if distance >= NOTABLE and p < SIGNIFICANCE]
    accepted = unseen.filter(status="accepted").drop_nulls("label").unique("group", keep="first")["correct"]
    if len(accepted) and bdtr(accepted.sum(), len(accepted), manifest.precision) < SIGNIFICANCE:
        drifted.append("precision")
    return Drift({f"drift_{name}": round(distance, 6) for name, (distance, _) in tests.items()}, drifted)


def _compare(before: dict[str, int], now: dict[str, int]) -> tuple[float, float]:
    """The chi-squared distance of two histograms, less what chance alone gives, and its p-value."""
    if not before or not now:
        return 0, 1
    table = np.array([[before.get(name, 0), now.get(name, 0)] for name in sorted(before | now)], dtype=float)
    sizes = table.sum(axis=0)
    rare = table.sum(axis=1) * sizes.min() / sizes.sum() < LEAST_EXPECTED
    table = np.vstack([table[~rare], table[rare].sum(axis=0)]) if rare.any() else table
    expected = np.outer(table.sum(axis=1), sizes / sizes.sum())
    statistic, freedom = float(((table - expected) ** 2 / expected).sum()), len(table) - 1
    if not freedom:
        return 0, 1
    return max(statistic - freedom, 0) * float((1 / sizes).sum()), float(chdtrc(freedom, statistic))
