"""Cells of text: tidy ones and blank ones."""

import polars as pl

ODD_SPACING = r"\s{2,}|[^\S ]"
"""A lone space is left alone, which is several times quicker than replacing it by itself."""


def tidied(text: pl.Expr) -> pl.Expr:
    """Without the differences that nobody sees. A blank text is null."""
    return text.str.normalize("NFC").str.replace_all(ODD_SPACING, " ").str.strip_chars().replace("", None)


def blank_cells(count: int) -> pl.Series:
    """`clear` and `repeat` run a query, which for one row costs more than the linear model does."""
    return pl.Series([None], dtype=pl.String).new_from_index(0, count)
