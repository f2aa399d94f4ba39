"""What differs from one task to the next. The cycle, the gate and the audit are the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from ..families import Family
from ..settings import SOURCES

Metric = Literal["accuracy", "f1"]


class Task(ABC):
    metric: Metric = "accuracy"
    """What the families compete on, and what the gate compares."""
    quick_family: str | None = None
    """Screens the labels of a first batch."""
    has_classes = True
    """Whether its labels are names that recur, and so may be shown to those who may not see the rows."""
    rare_answers: tuple[str, ...] = ()
    """Answers that must keep the promised precision on their own, where others would hide their errors."""

    def text(self, columns: Sequence[pl.Expr]) -> pl.Expr:
        """A row's input columns as the one text that a family is given."""
        return pl.concat_str(columns, separator=" ", ignore_nulls=True) if columns else pl.lit("")

    @abstractmethod
    def groups(self, rows: pl.DataFrame) -> pl.Series:
        """The hash that decides a row's side of the split, from its `text` and `photo`."""

    def grouped(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(group=self.groups(rows))

    def comparable(self, answers: pl.Expr) -> pl.Expr:
        """Two answers are the same if these are equal."""
        return answers

    def best_guesses(self, family: Family[Any, Any], rows: pl.DataFrame) -> tuple[pl.Series, Any]:
        """A family's answer for each row, and the probabilities behind them."""
        ranking = family.predict(rows.select(name for name in ("text", *SOURCES) if name in rows))
        return pl.Series(family.classes, dtype=pl.String)[ranking.classes[:, 0]], ranking.probabilities

    def trivial_answer(self, labels: pl.Series) -> object:
        """The best that can be done without looking at a row. A first model must beat it."""
        return labels.drop_nulls().mode().min()

    @abstractmethod
    def figures(self, scored: pl.DataFrame) -> dict[str, float | None]:
        """Its own metrics, besides those that all tasks have."""

    def validation_score(self, rows: pl.DataFrame) -> float:
        """`metric`, for rows with a `label` and a `predicted` one."""
        right = self.comparable(pl.col("predicted")) == self.comparable(pl.col("label"))
        return float(rows.select(right.mean()).item() or 0)
