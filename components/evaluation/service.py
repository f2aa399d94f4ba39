"""How the champion does in service, from the rows that come back."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from ..audit.history import History
from ..data.origins import arrival
from ..serving.model import Model
from ..serving.settled import goods
from .gate import Z
from .metrics import score

WINDOW = 400
"""The estimate rests on this many of the latest checks."""


def wilson(share: float, count: float) -> tuple[float, float]:
    """A 95% interval."""
    pull = Z**2 / count
    middle = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(middle - reach, 0), min(middle + reach, 1)


def precision_in_service(history: History, name: str, latest: Mapping[str, bool] = {}) -> dict[str, float]:
    """Of accepted answers. Each check stands for as many of them as its workbook's sample does."""
    state = history.models[name]
    checks = {
        drawn: right
        for batch in history.snapshot(name)
        for drawn, right in state.screenings[batch].checks.items()
    }
    checks |= latest
    recent = [drawn for drawn in state.sampled if drawn in checks][-WINDOW:]
    if not recent:
        return {}
    weights = np.array([state.sampled[drawn] for drawn in recent])
    share = min(float(np.average([checks[drawn] for drawn in recent], weights=weights)), 1)
    low, high = wilson(share, weights.sum() ** 2 / (weights @ weights))
    figures = {"precision": share, "low": low, "high": high, "checks": len(recent)}
    return {f"service_{key}": round(float(value), 6) for key, value in figures.items()}


def score_in_service(model: Model, rows: pl.DataFrame) -> pl.DataFrame:
    """As `score`, with the answer that is `served` once settled goods have been looked up."""
    return score(model, rows, model.assess(rows, served_too=model.task.has_classes))


def repeats(scored: pl.DataFrame, earlier: pl.DataFrame) -> dict[str, float]:
    """The `served` answers, for goods with `earlier` rows and for new goods apart.

    For the former, also the rule "use the code from last time".
    """
    scored = scored.drop_nulls("label").filter(pl.col("text") != "")
    earlier = earlier.drop_nulls("label").sort("date", "first", arrival, "row")
    last = earlier.select(goods(earlier["text"]), last_time="label").unique("goods", keep="last")
    rows = scored.select("label", "served", goods(scored["text"])).join(last, on="goods", how="left")
    right, seen = pl.col("served") == pl.col("label"), pl.col("last_time").is_not_null()
    figures = rows.select(
        repeat_rows=seen.sum(),
        repeat_accuracy=right.filter(seen).mean(),
        last_time_accuracy=(pl.col("last_time") == pl.col("label")).mean(),
        new_goods_rows=(~seen).sum(),
        new_goods_accuracy=right.filter(~seen).mean(),
    )
    return {name: round(value, 6) for name, value in figures.row(0, named=True).items() if value is not None}
