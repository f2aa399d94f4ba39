"""How good some answers are. The names are the same for every family."""

import polars as pl

from ..serving.model import Model

CONFIDENCE_BINS = 10


def score(model: Model, rows: pl.DataFrame, answers: pl.DataFrame | None = None) -> pl.DataFrame:
    """Labelled rows beside a model's assessment of them. `correct` is null where the label is no leaf."""
    answers = model.assess(rows) if answers is None else answers
    return rows.hstack(answers).with_columns(
        model.paths.gather(answers["class"]), correct=pl.col("predicted") == pl.col("label")
    )


def metrics(scored: pl.DataFrame) -> dict[str, float]:
    """Figures that are undefined, such as the precision of no accepted rows, are left out."""
    scored = scored.drop_nulls("label")
    if scored.is_empty():
        return {"rows": 0}
    correct, accepted = pl.col("correct"), pl.col("status") == "accepted"
    among_three = pl.any_horizontal(
        pl.col("predicted", "predicted_2", "predicted_3").eq_missing(pl.col("label"))
    )
    depth = scored.select(pl.col("path").list.len().max()).item()
    levels = {
        f"level_{level + 1}_accuracy": (node("predicted_path", level) == node("path", level)).mean()
        for level in range(depth if depth > 1 else 0)
    }
    figures = scored.select(
        rows=pl.len(),
        accuracy=correct.mean(),
        top_3_accuracy=among_three.mean(),
        accepted_share=accepted.mean(),
        accepted_precision=correct.filter(accepted).mean(),
        mean_confidence=pl.col("confidence").mean(),
        **levels,
    ).row(0, named=True)
    figures["macro_f1"] = by_class(scored)["f1"].mean()
    figures["calibration_error"] = _calibration_error(scored)
    return {name: round(value, 6) for name, value in figures.items() if value is not None}


def node(path: str, level: int) -> pl.Expr:
    return pl.col(path).list.head(level + 1).list.last()


def by_class(scored: pl.DataFrame) -> pl.DataFrame:
    """`rows`, `right`, `claimed` and `f1` for each label that occurs or is predicted."""
    actual = scored.group_by("label").agg(rows=pl.len(), right=pl.col("correct").sum())
    claimed = scored.group_by(label="predicted").agg(claimed=pl.len())
    table = actual.join(claimed, on="label", how="full", coalesce=True).fill_null(0).sort("label")
    return table.with_columns(f1=2 * pl.col("right") / (pl.col("rows") + pl.col("claimed")))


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
