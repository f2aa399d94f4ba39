"""A user's table as text, with the number of each row and what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from ..cells import blank_cells
from .headers import Row, locate, matches, unique_names


@dataclass(frozen=True)
class Table:
    cells: pl.DataFrame
    """Every column of the file, as text. An empty cell is null."""
    row_numbers: pl.Series
    """Where a spreadsheet shows each row, counted from 1."""
    problems: pl.Series
    """Why a row cannot be trusted, or null."""
    header: tuple[str, ...] = ()
    """The names as the file has them, blank and repeated ones included."""
    name: str = "The table"

    @classmethod
    def of(cls, cells: pl.DataFrame) -> Self:
        """Rows of text that a program has sent, and so have no problem of shape."""
        return cls(cells, pl.Series(range(1, cells.height + 1)), blank_cells(cells.height))

    def __len__(self) -> int:
        return self.cells.height

    def column(self, name: str) -> pl.Series:
        """The column of this name, whatever its letter case, width, spaces or underscores."""
        [position] = locate([name], self.header or self.cells.columns, self.name)
        return self.cells.to_series(position)

    def has(self, name: str) -> bool:
        return bool(matches(name, self.header or self.cells.columns))

    def take(self, rows: slice | pl.Series) -> Self:
        """The rows in a slice, or those that a mask keeps."""
        whole = (self.cells, self.row_numbers.to_frame(), self.problems.to_frame())
        cells, numbers, problems = (
            part[rows] if isinstance(rows, slice) else part.filter(rows) for part in whole
        )
        return replace(self, cells=cells, row_numbers=numbers.to_series(), problems=problems.to_series())


def make_table(
    cells: pl.DataFrame, header: Row, first_row: int, name: str, problems: pl.Series | None = None
) -> Table:
    """Consecutive rows of text under a header."""
    cells = cells.select(
        pl.when(pl.nth(at) != "").then(pl.nth(at)).alias(unique)
        for at, unique in enumerate(unique_names(header))
    )
    numbers = pl.int_range(first_row, first_row + cells.height, dtype=pl.Int64, eager=True)
    problems = blank_cells(cells.height) if problems is None else problems
    return Table(cells, numbers.alias("row"), problems.alias("problem"), tuple(header), name)


def text_frame(rows: Sequence[Sequence[str | None]], width: int) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pl.DataFrame([pl.Series(str(at), cells, pl.String) for at, cells in enumerate(columns)])


def join_tables(tables: Sequence[Table]) -> Table:
    return replace(
        tables[0],
        cells=pl.concat(table.cells for table in tables),
        row_numbers=pl.concat(table.row_numbers for table in tables),
        problems=pl.concat(table.problems for table in tables),
    )


def drop_filler(table: Table) -> Table:
    """Leave out blank rows and repeats of the header.

    With one column, a blank row is a row whose cell is empty. It stays, so that answers line up with it.
    """
    if table.cells.width == 1:
        return table
    texts = [
        pl.nth(at).fill_null("").str.strip_chars().str.strip_prefix("\ufeff")
        for at in range(len(table.header))
    ]
    tests = [(text == "", text == name.strip()) for text, name in zip(texts, table.header, strict=True)]
    # The first column clears most pieces, at a fraction of the cost.
    if not table.cells.select(pl.any_horizontal(tests[0]).any()).item():
        return table
    blank, repeat = (pl.all_horizontal(test) for test in zip(*tests, strict=True))
    filler = table.cells.select(blank | repeat).to_series() & table.problems.is_null()
    return table.take(~filler)
