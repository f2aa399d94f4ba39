"""Labels as paths through a tree."""

from collections.abc import Sequence

import polars as pl

SEPARATOR = " > "


def code_path(code: pl.Expr) -> pl.Expr:
    """A tariff code's chapter, heading and so on, two digits at a time, down to itself.

    An open label, which lists several codes, takes the place of the first of them.
    """
    first = code.str.extract(r"(\d+)")
    length, is_open = first.str.len_bytes(), first != code
    nodes = [
        pl.when(is_open, length == digits).then(code).when(length >= digits).then(first.str.head(digits))
        for digits in range(2, 12, 2)
    ]
    return pl.concat_list(nodes).list.drop_nulls()


def column_path(levels: Sequence[pl.Expr]) -> pl.Expr:
    """The nodes that some columns spell, top level first. The path ends at the first empty cell."""
    nodes = [pl.concat_str(levels[: depth + 1], separator=SEPARATOR) for depth in range(len(levels))]
    return pl.concat_list(nodes).list.drop_nulls()
