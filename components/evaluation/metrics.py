"""How good some answers are. The names are the same for every family."""

import polars as pl

from ..data.editions import EITHER
from ..serving.model import Model
from ..tasks import Task

CONFIDENCE_BINS = 10


def score(model: Model, rows: pl.DataFrame, answers: pl.DataFrame | None = None) -> pl.DataFrame:
    """Labelled rows beside a model's assessment of them.

    `correct` is null where the label is no leaf. `agrees` also counts an answer beneath such a label.
    Under a split code, any successor is correct, but `unproven`. Otherwise the model that has learned least
    of the new edition would win.
    """
    answers = model.assess(rows) if answers is None else answers
    predicted, label, target = (
        model.task.comparable(pl.col(name)) for name in ("predicted", "label", "target")
    )
    within = pl.col("predicted_path").list.contains(pl.col("target"))
    unproven = pl.lit(False)
    if model.editions or model.manifest.edition:
        within |= pl.col("predicted").str.split(EITHER).list.contains(pl.col("target"))
        unproven = (predicted != label) & label.str.split(EITHER).list.contains(predicted)
    return rows.hstack(answers).with_columns(
        correct=(predicted == label) | unproven, unproven=unproven, agrees=within | (predicted == target)
    )


def metrics(scored: pl.DataFrame, task: Task) -> dict[str, float]:
    """Figures that are undefined, such as the precision of no accepted rows, are left out."""
    scored = scored.drop_nulls("label")
    if scored.is_empty():
        return {"rows": 0}
    correct, accepted = pl.col("correct"), pl.col("status") == "accepted"
    figures = scored.select(
        rows=pl.len(),
        accuracy=correct.mean(),
        accepted_share=accepted.mean(),
        accepted_precision=correct.filter(accepted, ~pl.col("unproven")).mean(),
        mean_confidence=pl.col("confidence").mean(),
    ).row(0, named=True)
    figures |= task.figures(scored)
    figures["calibration_error"] = _calibration_error(scored)
    return {name: round(value, 6) for name, value in figures.items() if value is not None}


def confusions(scored: pl.DataFrame, count: int = 20) -> pl.DataFrame:
    """The mistakes that matter most: those accepted most often, then those made most often."""
    pairs = scored.filter(~pl.col("correct")).group_by("label", "predicted")
    counted = pairs.agg(accepted=(pl.col("status") == "accepted").sum(), rows=pl.len())
    return counted.sort("accepted", "rows", "label", "predicted", descending=[True, True, False, False]).head(
        count
    )


def _calibration_error(scored: pl.DataFrame) -> float:
    bins = scored.group_by((pl.col("confidence") * CONFIDENCE_BINS).floor().alias("bin"))
    gaps = bins.agg(gap=(pl.col("confidence") - pl.col("correct")).sum().abs())
    return float(gaps["gap"].sum()) / scored.height
