"""The goods whose label a person has settled. A model looks here before it answers by itself."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Self

import polars as pl

from ..data import split
from ..data.cells import blank_cells
from ..data.origins import arrival

FORMAT = 1
ODD_SPACING = r"[\s&&[^\t]]{2,}|[\s&&[^\t ]]"
"""But for tabs, which part the sides of a pair."""
GUESSES = ("predicted", "predicted_2", "predicted_3")
ENTRIES = pl.Schema({"goods": pl.UInt64(), "labels": pl.List(pl.String), "settled_by": pl.String()})


def goods(texts: pl.Series) -> pl.Series:
    """Each text without case and spacing. Numbers count: they can decide a code."""
    plain = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all(ODD_SPACING, " ")
    return plain.str.strip_chars().alias("goods")


def _hashed_goods(texts: pl.Series) -> pl.Series:
    return split.hashed(goods(texts)).alias("goods")


class Settled:
    """It holds hashes, labels and rows' numbers, and no text."""

    def __init__(self, entries: pl.DataFrame | None = None) -> None:
        self.entries = ENTRIES.to_frame() if entries is None else entries

    @classmethod
    def of(cls, corrections: pl.DataFrame, undecided: pl.DataFrame) -> Self:
        """The latest file to correct some goods wins. Where it disagrees with itself, the conflict is open.

        `undecided` are the rows with open labels. They count only for goods that nobody has settled since.
        """
        place = pl.format("{}:{}", pl.col("batch").cast(pl.String), "row")
        decided = corrections.filter(~pl.col("label").is_in(undecided["label"].unique().implode()))
        rows = pl.concat(
            [
                decided.select("text", "label", settled_by=place, since=arrival),
                undecided.select(
                    "text", "label", settled_by=pl.lit(None, pl.String), since=pl.lit(-1, pl.Int64)
                ),
            ]
        ).drop_nulls("label")
        rows = rows.filter(pl.col("text") != "").sort("label", "settled_by")
        latest = rows.with_columns(_hashed_goods(rows["text"])).filter(
            pl.col("since") == pl.col("since").max().over("goods")
        )
        entries = latest.group_by("goods").agg(
            pl.col("settled_by").first(), labels=pl.col("label").unique().sort()
        )
        return cls(entries.select(ENTRIES.names()).sort("goods"))

    def overrule(self, answers: pl.DataFrame, texts: pl.Series) -> pl.DataFrame:
        """Adds `settled_by`, and the `candidates` of an open conflict."""
        if self.entries.is_empty():
            nothing = blank_cells(len(texts))
            return answers.hstack([nothing.alias("settled_by"), nothing.alias("candidates")])
        found = (
            _hashed_goods(texts).to_frame().join(self.entries, on="goods", how="left", maintain_order="left")
        )
        labels, count = pl.col("labels"), pl.col("labels").list.len()
        ranked = (
            labels.list.concat(pl.concat_list(GUESSES)).list.drop_nulls().list.unique(maintain_order=True)
        )
        settled = {
            **{name: ranked.list.get(rank, null_on_oob=True) for rank, name in enumerate(GUESSES)},
            "confidence": (1 / count).round(4),
            "status": pl.when(count == 1).then(pl.lit("accepted")).otherwise(pl.lit("review")),
            "sure_of": pl.lit(None, pl.String),
        }
        return answers.hstack(found.drop("goods")).with_columns(
            **{
                name: pl.when(labels.is_not_null()).then(value).otherwise(name)
                for name, value in settled.items()
            },
            candidates=pl.when(count > 1).then(labels.list.join(" | ")),
        )

    def save(self, folder: Path) -> None:
        if self.entries.height:
            stored = {"format": FORMAT, **self.entries.to_dict(as_series=False)}
            (folder / "settled.json").write_text(json.dumps(stored))

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (file := folder / "settled.json").exists():
            return cls()
        stored = json.loads(file.read_bytes())
        return cls(pl.DataFrame({name: stored[name] for name in ENTRIES}, ENTRIES))
