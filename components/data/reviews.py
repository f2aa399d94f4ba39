"""A product's reviews, from a cell of its own row or from a second table."""

import polars as pl
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ..settings import ReviewSettings
from .tables import Table

REVIEWS = pl.List(pl.Struct({"text": pl.String, "stars": pl.Float64}))
BAD_STARS = "has stars that are no number from 1 to 5"


class _Review(BaseModel):
    text: str
    stars: float | None = Field(None, ge=1, le=5)


_LIST = TypeAdapter(list[_Review])


def from_cells(cells: pl.Series) -> pl.Series:
    """A cell is a JSON list of reviews, each with `text` and perhaps `stars`. Other text is one review."""

    def read(cell: str | None) -> list[dict[str, object]]:
        try:
            return [dict(review) for review in _LIST.validate_json(cell or "[]")]
        except ValidationError:
            return [{"text": cell, "stars": None}]

    return pl.Series("reviews", [read(cell) for cell in cells], REVIEWS)


def from_table(table: Table, settings: ReviewSettings) -> pl.DataFrame:
    """Each row's `review` and `stars`, and its `problem`."""
    text = pl.concat_str(
        [pl.lit(table.column(name)) for name in settings.text], separator=" ", ignore_nulls=True
    )
    given = pl.lit(table.column(settings.stars) if settings.stars else None, pl.String).str.strip_chars()
    stars = given.str.normalize("NFKC").str.replace(",", ".").cast(pl.Float64, strict=False)
    rows = pl.select(review=text.str.strip_chars().replace("", None), stars=stars, given=given != "")
    problem = pl.coalesce(
        pl.when(pl.col("review").is_null()).then(pl.lit("has no text")),
        pl.when("given", ~pl.col("stars").is_between(1, 5).fill_null(False)).then(pl.lit(BAD_STARS)),
    )
    return rows.select("review", "stars", problem=problem)


def by_product(reviews: pl.DataFrame) -> pl.DataFrame:
    """An `id` and its `reviews`, each once and in one order, however they arrived."""
    distinct = reviews.select("id", "stars", text="review").unique().sort("text", "stars")
    return distinct.group_by("id").agg(reviews=pl.struct("text", "stars"))


def joined(own: pl.Series, ids: pl.Series, others: pl.DataFrame) -> pl.Series:
    """Each row's own reviews, and then those that `by_product` has for its id."""
    found = ids.to_frame("id").join(others, on="id", how="left", maintain_order="left")
    return own.list.concat(found["reviews"].fill_null([])).alias("reviews")
