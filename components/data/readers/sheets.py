"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from ...errors import InputError
from .headers import HEAD_ROWS, count_held, find_header
from .limits import check_limit
from .table import Table, drop_filler, make_table


def read_sheets(path: Path, columns: Sequence[str], name: str) -> Iterator[Table]:
    """Read the one sheet that has the wanted columns."""
    _check_size(path, name)
    try:
        # From bytes, the format is told by the content and not by the suffix.
        book = fastexcel.read_excel(path.read_bytes())
        found = {
            title: table
            for title in book.sheet_names
            if (table := _read_sheet(book, title, columns, name)) is not None
        }
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{name} cannot be opened as a workbook: it is damaged, locked with a password or of another "
            "kind. Save it again as .xlsx or .csv."
        ) from error
    if not found:
        raise InputError(
            f"{name} is empty: no sheet has a header in its first {HEAD_ROWS} rows. Export it again."
        )

    def rank(table: Table) -> tuple[int, bool, bool]:
        return count_held(table.header, columns), len(table) > 0, not columns and table.cells.width > 1

    best = max(map(rank, found.values()))
    titles = [title for title, table in found.items() if rank(table) == best]
    if len(titles) > 1 and best[:2] == (len(columns), True):
        raise InputError(
            f"{name} has rows to read on several sheets: {', '.join(map(repr, titles))}. "
            "Save each as a file of its own, or put the rows on one sheet."
        )
    yield found[titles[0]]


def _read_sheet(book: fastexcel.ExcelReader, title: str, columns: Sequence[str], name: str) -> Table | None:
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
    check_limit(name, sheet.width, "columns")
    cells = sheet.to_polars()
    head = cells.head(HEAD_ROWS).select(pl.all().fill_null("")).rows()
    if (at := find_header(head, columns)) is None:
        return None
    return drop_filler(make_table(cells[at + 1 :], head[at], at + 2, name))


def _check_size(path: Path, name: str) -> None:
    """Refuse what would not fit in memory: a sheet is loaded whole, out to its farthest cell."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_limit(name, sum(member.file_size for member in archive.infolist()), "bytes")
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                with archive.open(member) as sheet:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
                if corner:
                    width = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                    check_limit(name, width * int(corner[2]), "cells in a sheet")
