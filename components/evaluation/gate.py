"""The rules of promotion: a pure function of per-row outcomes, so that an auditor can run it again.

Outcomes have one row for each holdout row: its `group`, its `top` class, whether it is `new` since the
champion, and who got it right: the `challenger`, and the `champion` and `best_earlier` where they exist, or
else the `commonest` label.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from ..audit.records import Decision
from ..settings import GateSettings
from ..tasks.base import Metric
from ..tasks.match import SAME

Z = 1.96
"""Intervals are two-sided at 95%."""
HARM_SIGNIFICANCE = 0.025
"""For all the slices together."""
Z_TO_MOVE_THE_BAR = 1.28
ENOUGH_FOR_A_FIRST = 100
TRIVIAL = {"accuracy": "always giving the commonest label", "f1": "calling every pair a match, by F1"}
RIVALS = {"champion": "the champion", "best_earlier": "the best earlier champion"}


class Conditions(BaseModel):
    """All that a verdict depends on, besides the outcomes."""

    settings: GateSettings
    metric: Metric = "accuracy"
    rows_per_second: float
    megabytes: float
    after_rollback: bool = False
    mostly_matches: bool = False
    """For a first model, whether most training pairs match. F1 is then high for any answers at all."""

    @property
    def deciding(self) -> Metric:
        return "accuracy" if self.mostly_matches else self.metric


class Comparison(BaseModel):
    """The challenger's score less a rival's."""

    rival: str
    rows: str = "all rows"
    groups: int
    difference: float
    error: float

    @property
    def low(self) -> float:
        return self.difference - Z * self.error

    @property
    def high(self) -> float:
        return self.difference + Z * self.error

    def __str__(self) -> str:
        points = [f"{100 * value:+.1f}" for value in (self.difference, self.low, self.high)]
        return "{} points, likely between {} and {}".format(*points)


class Verdict(BaseModel):
    decision: Decision
    reason: str
    passed: bool = False
    comparisons: list[Comparison] = []


@dataclass(frozen=True)
class _Pairs:
    rival: str
    groups: NDArray[np.uint64]
    right: NDArray[np.float64]
    """Two rows: the challenger's and the rival's."""
    matches: NDArray[np.bool_] | None
    """Which rows are true matches, if the metric is F1."""

    @classmethod
    def of(cls, outcomes: pl.DataFrame, rival: str, metric: Metric) -> "_Pairs":
        right = np.array([outcomes[name].to_numpy() for name in ("challenger", rival)], np.float64)
        matches = (outcomes["top"] == SAME).to_numpy() if metric == "f1" else None
        return cls(rival, outcomes["group"].to_numpy(), right, matches)

    def compare(self, rows: str = "all rows", chosen: NDArray[np.bool_] | slice = slice(None)) -> Comparison:
        """A paired comparison in which each group is one unit."""
        _, group, sizes = np.unique(self.groups[chosen], return_inverse=True, return_counts=True)
        scores, unit = self.right[:, chosen], 1.0
        if self.matches is not None and len(group):
            scores, unit = _shares_of_f1(scores, self.matches[chosen], 1 / sizes[group])
        gains = np.bincount(group, scores[0] - scores[1], len(sizes)) / sizes
        # Half a unit in each cell of the table (Agresti and Min): agreeing on a few rows proves little.
        count = len(gains) + 2
        error = np.sqrt(gains @ gains + unit**2 - gains.sum() ** 2 / count) / count
        return Comparison(
            rival=self.rival, rows=rows, groups=len(gains), difference=gains.sum() / count, error=error
        )


def _shares_of_f1(
    right: NDArray[np.float64], matches: NDArray[np.bool_], weights: NDArray[np.float64]
) -> tuple[NDArray[np.float64], float]:
    """A score for each row, whose mean is F1 and whose spread is F1's (the delta method), and its unit."""
    found = 2 * right * matches
    counted = found + 1 - right
    size = np.maximum(counted @ weights, 1)[:, None] / weights.sum()
    f1 = (found @ weights)[:, None] / weights.sum() / size
    return f1 + (found - f1 * counted) / size, float(1 / size.max())


def decide(outcomes: pl.DataFrame, conditions: Conditions) -> Verdict:
    settings = conditions.settings
    if conditions.megabytes > settings.max_megabytes:
        reason = f"It is too large: {conditions.megabytes:,.1f} MB; the limit is {settings.max_megabytes:g}."
        return Verdict(decision="rejected", reason=reason)
    if conditions.rows_per_second < settings.min_rows_per_second:
        speeds = (
            f"{conditions.rows_per_second:,.0f} rows a second; {settings.min_rows_per_second:g} are needed"
        )
        return Verdict(decision="rejected", reason=f"It is too slow: {speeds}.")

    if "champion" in outcomes:
        verdict = _against_champions(outcomes, settings.margin, conditions.metric)
    else:
        verdict = _first(outcomes, conditions.deciding)
    if verdict.passed and (settings.approval or conditions.after_rollback):
        why = (
            "as every promotion does here" if settings.approval else "since the last champion was rolled back"
        )
        reason = f"{verdict.reason.removesuffix('.')}, and waits for approval {why}."
        return verdict.model_copy(update={"decision": "held", "reason": reason})
    return verdict


def best_rival(outcomes: pl.DataFrame, metric: Metric = "accuracy") -> str:
    """Which of the two rivals the next gate keeps as its best earlier champion.

    The champion must win by more than luck, or the bar would slip a little with every lucky day.
    """
    if "best_earlier" not in outcomes:
        return "champion"
    lead = _Pairs.of(outcomes.with_columns(challenger="champion"), "best_earlier", metric).compare()
    return "champion" if lead.difference > Z_TO_MOVE_THE_BAR * lead.error else "best_earlier"


def _first(outcomes: pl.DataFrame, metric: Metric) -> Verdict:
    gain, trivial = _Pairs.of(outcomes, "commonest", metric).compare(), TRIVIAL[metric]
    if gain.low > 0:
        reason = f"It clearly beats {trivial} ({gain})."
        return Verdict(decision="promoted", reason=reason, passed=True, comparisons=[gain])
    if gain.groups < ENOUGH_FOR_A_FIRST:
        reason = f"The holdout has only {gain.groups} products, too few to tell if it beats {trivial}."
        return Verdict(decision="held", reason=reason, comparisons=[gain])
    reason = f"It does not clearly beat {trivial} ({gain})."
    return Verdict(decision="rejected", reason=reason, comparisons=[gain])


def _against_champions(outcomes: pl.DataFrame, margin: float, metric: Metric) -> Verdict:
    gains = [_Pairs.of(outcomes, rival, metric).compare() for rival in RIVALS if rival in outcomes]
    doubts = [gain for gain in gains if gain.low <= -margin]
    for gain in doubts:
        if gain.high < 0:
            reason = f"It is worse than {RIVALS[gain.rival]} ({gain})."
            return Verdict(decision="rejected", reason=reason, comparisons=gains)
    for gain in doubts:
        # With an interval this narrow an equal model would have passed, so more rows are not the answer.
        if Z * gain.error < margin:
            reason = f"It may be more than {100 * margin:g} points worse than {RIVALS[gain.rival]} ({gain})."
            return Verdict(decision="rejected", reason=reason, comparisons=gains)
    for gain in doubts:
        reason = (
            f"The holdout has only {gain.groups:,} products, too few to tell whether it is as good as "
            f"{RIVALS[gain.rival]} ({gain})."
        )
        return Verdict(decision="held", reason=reason, comparisons=gains)

    slices = list(_slices(outcomes, metric))
    z = NormalDist().inv_cdf(1 - HARM_SIGNIFICANCE / len(slices))
    harms = [part for part in slices if part.difference < -max(margin, z * part.error)]
    if harms:
        worst = min(harms, key=lambda part: part.difference / part.error)
        reason = f"It holds up overall, but is worse than the champion on {worst.rows} ({worst})."
        return Verdict(decision="held", reason=reason, comparisons=gains + slices)
    reason = (
        f"It is {'better' if gains[0].low > 0 else 'fresher and no worse'} than the champion ({gains[0]})."
    )
    return Verdict(decision="promoted", reason=reason, passed=True, comparisons=gains + slices)


def _slices(outcomes: pl.DataFrame, metric: Metric) -> Iterator[Comparison]:
    pairs, new = _Pairs.of(outcomes, "champion", metric), outcomes["new"].to_numpy()
    yield pairs.compare("the old rows", ~new)
    yield pairs.compare("the new rows", new)
    if metric == "f1":
        return
    codes = outcomes["top"].rank("dense").to_numpy()
    for code, top in enumerate(outcomes["top"].unique().sort(), start=1):
        yield pairs.compare(f"class {top}", codes == code)
