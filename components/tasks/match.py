"""Whether two descriptions are of the same goods."""

from collections.abc import Sequence

import polars as pl

from ..data import split
from ..data.cells import tidied
from ..errors import UnavailableError
from .base import Task

SAME, DIFFERENT = "1", "0"
CLASSES = [DIFFERENT, SAME]
BETWEEN = "\t"
"""Stands between the two sides of a pair's text. Neither side holds one."""
SPELLINGS = {
    **dict.fromkeys(["true", "yes", "y", "match", "same", "是"], SAME),
    **dict.fromkeys(["false", "no", "n", "no match", "different", "否"], DIFFERENT),
}


def sides(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The two descriptions of each pair. An incomplete pair has two empty ones."""
    parts = texts.str.splitn(BETWEEN, 2).struct.unnest().fill_null("")
    return parts[:, 0], parts[:, 1]


def require_both_verdicts(rows: pl.DataFrame) -> None:
    if rows["label"].n_unique() < 2:
        raise UnavailableError("It needs pairs that match and pairs that do not.")


def read_verdicts(cells: pl.Series) -> pl.Series:
    """Null where a cell is no spelling of yes or no."""
    words = cells.str.normalize("NFKC").str.to_lowercase()
    numbers = words.str.replace(",", ".").cast(pl.Float64, strict=False)
    return words.replace_strict(SPELLINGS, default=None, return_dtype=pl.String).fill_null(
        numbers.replace_strict({1.0: SAME, 0.0: DIFFERENT}, default=None, return_dtype=pl.String)
    )


class Match(Task):
    metric = "f1"
    quick_family = "overlap"
    rare_answers = (SAME,)

    def text(self, columns: Sequence[pl.Expr]) -> pl.Expr:
        """The sides are sorted, so that no family can tell which was left. Empty if either is."""
        left, right = map(tidied, columns)
        ordered = pl.when(left <= right).then(left + BETWEEN + right).otherwise(right + BETWEEN + left)
        return ordered.fill_null("")

    def groups(self, rows: pl.DataFrame) -> pl.Series:
        """Mirrored and repeated pairs share a group. One item may still be on both sides of the split."""
        keys = pl.DataFrame([split.keys(side).alias(side.name) for side in sides(rows["text"])])
        pair = pl.min_horizontal(pl.all()) + BETWEEN + pl.max_horizontal(pl.all())
        return split.hashed(keys.select(pair).to_series())

    def trivial_answer(self, labels: pl.Series) -> object:
        return SAME

    def figures(self, scored: pl.DataFrame) -> dict[str, float | None]:
        said, true = pl.col("predicted") == SAME, pl.col("label") == SAME
        found = (said & true).sum()
        figures = scored.select(
            f1=2 * found / (said.sum() + true.sum()),
            match_precision=found / said.sum(),
            match_recall=found / true.sum(),
        )
        return figures.fill_nan(None).row(0, named=True)

    def validation_score(self, rows: pl.DataFrame) -> float:
        return self.figures(rows)["f1"] or 0
