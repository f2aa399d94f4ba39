"""From a picture of one line of a document to its text. A row's `text` names its kind of field."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from ..data import split
from ..families import Family
from .base import Task

KINDS = ("text", "code", "number")


class Read(Task):
    has_classes = False

    def text(self, columns: Sequence[pl.Expr]) -> pl.Expr:
        kind = super().text(columns).str.strip_chars().str.to_lowercase()
        return pl.when(kind.is_in(KINDS)).then(kind).otherwise(pl.lit(KINDS[0]))

    def groups(self, rows: pl.DataFrame) -> pl.Series:
        return split.hashed(rows["photo"].fill_null(""))

    def comparable(self, answers: pl.Expr) -> pl.Expr:
        """People who type transcripts keep to neither the case nor the spacing of the print."""
        return answers.str.normalize("NFKC").str.to_uppercase().str.replace_all(r"\s", "")

    def best_guesses(self, family: Family[Any, Any], rows: pl.DataFrame) -> tuple[pl.Series, Any]:
        transcripts = family.predict(rows.select("text", "image"))
        return pl.Series(transcripts.texts, dtype=pl.String), transcripts.certainties

    def figures(self, scored: pl.DataFrame) -> dict[str, float | None]:
        from rapidfuzz.distance import Levenshtein

        pairs = scored.select(self.comparable(pl.col("predicted", "label"))).rows()
        edits = sum(Levenshtein.distance(*pair) for pair in pairs)
        return {"character_error": edits / max(sum(len(label) for _, label in pairs), 1)}
