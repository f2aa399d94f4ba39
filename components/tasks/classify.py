"""From a description, and perhaps a photo, to a label or a path of labels."""

import polars as pl

from ..data import split
from .base import Task


class Classify(Task):
    quick_family = "linear"

    def groups(self, rows: pl.DataFrame) -> pl.Series:
        """A row with no text is grouped by its photo or else its video, and one with only reviews by its id.

        Digits are spelled as letters, so that none is dropped.
        """
        names = [
            "photo",
            *(["clip"] if "clip" in rows else []),
            *(["id", "remarks"] if "remarks" in rows else []),
        ]
        spelled = pl.coalesce(names).str.replace_many(list("0123456789"), list("ghijklmnop"))
        key = pl.coalesce(pl.col("text").replace("", None), spelled, pl.lit(""))
        return split.groups(rows.select(key).to_series())

    def figures(self, scored: pl.DataFrame) -> dict[str, float | None]:
        guessed = pl.col("predicted", "predicted_2", "predicted_3").eq_missing(pl.col("label"))
        depth = scored.select(pl.col("path").list.len().max()).item()
        levels = {
            f"level_{level + 1}_accuracy": (_node("predicted_path", level) == _node("path", level)).mean()
            for level in range(depth if depth > 1 else 0)
        }
        return scored.select(
            top_3_accuracy=pl.any_horizontal(guessed).mean(), **levels, macro_f1=by_class(scored)["f1"].mean()
        ).row(0, named=True)


def _node(path: str, level: int) -> pl.Expr:
    return pl.col(path).list.head(level + 1).list.last()


def by_class(scored: pl.DataFrame) -> pl.DataFrame:
    """`rows`, `right`, `claimed` and `f1` for each label that occurs or is predicted."""
    actual = scored.group_by("label").agg(rows=pl.len(), right=pl.col("correct").sum())
    claimed = scored.group_by(label="predicted").agg(claimed=pl.len())
    table = actual.join(claimed, on="label", how="full", coalesce=True).fill_null(0).sort("label")
    return table.with_columns(f1=2 * pl.col("right") / (pl.col("rows") + pl.col("claimed")))
