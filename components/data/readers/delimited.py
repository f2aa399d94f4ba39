"""CSV and its kin.

Polars parses each block that a pattern proves regular. It would pad a short row and stumble on a stray
quote, so any other block goes through the `csv` module, a row at a time.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import IO

import polars as pl

from ...errors import InputError
from .headers import HEAD_ROWS, Row, count_filled, count_held, find_header
from .limits import LIMITS, check_limit
from .table import Table, drop_filler, make_table, text_frame
from .text import FENCE, open_text, read_line

BLOCK_CHARACTERS = 2**21
SEPARATORS = ",\t;|"
# A file of one column is not split at all: its commas are text.
NO_SEPARATOR = "\x1f"
LONE_EVENNESS = 0.5
"""A lone column is always even, so it only stands in for a table that is not."""

csv.field_size_limit(max(csv.field_size_limit(), LIMITS["characters in a row"]))


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row
    header_row: int
    """Counted from 1. It is 0 in a list without a header."""
    width: int
    """The cells in a usual row: not the header's count if just one of the two ends in a separator."""
    spaced: bool = False
    """Whether a space follows each separator."""


def read_delimited(path: Path, columns: Sequence[str], name: str) -> Iterator[Table]:
    with open_text(path, name) as file:
        head = _read_head(file, name)
        layout = _find_layout(head, columns, name)
        source = _Source(StringIO("".join(head), newline=""), file, name)
        for _ in islice(source.records(layout, first_row=1), layout.header_row):
            pass
        row = layout.header_row + 1
        yield make_table(text_frame([], len(layout.header)), layout.header, row, name)
        while block := source.next_block():
            if _is_regular(block, layout):
                cells, problems = _parse_regular(block, layout), None
            else:
                source.ahead = StringIO(block, newline="")
                cells, problems = _parse_irregular(source.records(layout, row), layout)
            if cells.height < block.count("\n"):
                problems = _flag_swallowed_rows(cells, problems, layout)
            yield drop_filler(make_table(cells, layout.header, row, name, problems))
            row += cells.height
            check_limit(name, row, "rows")


@dataclass
class _Source:
    """A file, and the text that was read ahead from it."""

    ahead: StringIO
    file: IO[str]
    name: str

    def next_block(self) -> str:
        block = self.ahead.read() + self.file.read(BLOCK_CHARACTERS) + read_line(self.file, self.name)
        return block if not block or block.endswith(("\n", "\r")) else block + "\n"

    def records(self, layout: Layout, first_row: int) -> Iterator[list[str]]:
        """The rows that start in the text read ahead. The last may run on into the file."""
        taken: list[str] = []

        def lines() -> Iterator[str]:
            while line := self.ahead.readline() or (taken and read_line(self.file, self.name)):
                taken.append(line)
                yield line

        reader = csv.reader(lines(), delimiter=layout.separator, skipinitialspace=layout.spaced, strict=True)
        for row in range(first_row, first_row + LIMITS["rows"]):
            taken.clear()
            try:
                yield next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if len(taken) > 1 or "end of data" in str(error):
                    raise InputError(
                        f"Row {row} of {self.name} opens a quote that is not closed, and would swallow all "
                        f"that follows: {taken[0].strip()[:80]!r}. Close the quote or remove it."
                    ) from error
                yield _split_loosely(taken[0], layout.separator)


def _split_loosely(line: str, separator: str) -> list[str]:
    """Split a line in which quotes that do not enclose a whole cell are text, as in `"Best" pork`."""
    mark = re.escape(separator)
    cells = re.findall(rf'(?:"((?:[^"]|"")*)" *|([^{mark}]*)){mark}', line.rstrip("\r\n") + separator)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]


def _read_head(file: IO[str], name: str) -> list[str]:
    head: list[str] = []
    size = 0
    while len(head) < HEAD_ROWS and size < BLOCK_CHARACTERS and (line := read_line(file, name)):
        head.append(line)
        size += len(line)
    return head


def _find_layout(head: list[str], columns: Sequence[str], name: str) -> Layout:
    """Try each separator, and keep the one that shows the wanted columns and the most even rows."""
    if head and head[0].count("\0") > len(head[0]) / 4:
        raise InputError(f"{name} is not text, or is UTF-16 without a byte-order mark. Save it as UTF-8.")
    declared = re.fullmatch(r'"?sep=(.)"?\W*', head[0], re.IGNORECASE) if head else None
    lines = ["\n", *head[1:]] if declared else head
    present = [separator for separator in SEPARATORS if declared or any(separator in line for line in head)]
    trials: list[tuple[tuple[int, float, int], Layout]] = []
    for separator in declared[1] if declared and declared[1].isascii() else [*present, NO_SEPARATOR]:
        if separator == NO_SEPARATOR and any(rank > (len(columns), LONE_EVENNESS, 0) for rank, _ in trials):
            break
        rows = list(csv.reader(lines, delimiter=separator))
        if (at := find_header(rows, columns)) is None:
            continue
        header, body = rows[at], [row for row in rows[at + 1 :] if count_filled(row)]
        if len(header) == 1 and separator != NO_SEPARATOR and not declared:
            continue
        width = _usual_width(header, body)
        even = sum(len(row) == width for row in body) / len(body) if body else 1.0
        spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
        if spaced:
            header = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))[at]
        rank = (count_held(header, columns), LONE_EVENNESS if len(header) == 1 else even, len(header))
        trials.append((rank, Layout(separator, header, at + 1, width, spaced)))
    if not trials:
        raise InputError(f"{name} is empty: it has no header in its first {HEAD_ROWS} rows. Export it again.")
    (held, _, width), layout = max(trials, key=lambda trial: trial[0])
    check_limit(name, width, "columns")
    if width == 1 and not held and len(columns) <= 1 and _is_bare_list(layout.header[0], name):
        return Layout(NO_SEPARATOR, list(columns) or ["text"], header_row=0, width=1)
    return layout


def _usual_width(header: Row, body: Sequence[Row]) -> int:
    width = mode(map(len, body)) if body else len(header)
    usual = [header, *(row for row in body if len(row) == width)]
    spare = any(count_filled(row[min(width, len(header)) :]) for row in usual)
    # One long row is a fault of that row. It takes two to show a habit of the file.
    return len(header) if spare or (width > len(header) and len(usual) < 3) else width


def _is_bare_list(first_line: str, name: str) -> bool:
    """Whether a text file starts with goods, in more words than a column's name would have."""
    return ".txt" in Path(name.lower()).suffixes and (len(first_line) > 30 or len(first_line.split()) > 3)


def _is_regular(block: str, layout: Layout) -> bool:
    if layout.spaced or layout.width != len(layout.header) or layout.width > 200 or block[0] == "\ufeff":
        return False
    mark = _escape(layout.separator)
    cell = rf'(?:[^"{mark}\r\n]*|"(?:[^"]|"")*")'
    rows = rf"\A(?:(?:{cell}(?:{mark}{cell}){{{layout.width - 1}}})?\r?\n)*\z"
    return bool(pl.Series([block]).str.contains(rows).item())


def _parse_regular(block: str, layout: Layout) -> pl.DataFrame:
    # A header of our own, since polars would skip blank lines at the start.
    header = layout.separator.join(map(str, range(layout.width)))
    return pl.read_csv(f"{header}\n{block}".encode(), separator=layout.separator, infer_schema=False)


def _parse_irregular(records: Iterator[list[str]], layout: Layout) -> tuple[pl.DataFrame, pl.Series]:
    width = len(layout.header)
    rows, problems = [], []
    for cells in records:
        problem = None
        if (count := len(cells)) != width:
            if cells == [FENCE]:
                cells = []
            elif count_filled(cells[width:] if count == layout.width else cells):
                problem = f"has {count} cell{'s' * (count != 1)} under a header of {width}"
                if count > width:
                    cells[width - 1 :] = [layout.separator.join(cells[width - 1 :])]
            cells = (cells + [""] * width)[:width]
        rows.append(cells)
        problems.append(problem)
    return text_frame(rows, width), pl.Series(problems, dtype=pl.String)


def _flag_swallowed_rows(cells: pl.DataFrame, problems: pl.Series | None, layout: Layout) -> pl.Series | None:
    """Mark cells that hold whole rows: an inch mark further down can close a quote left open."""
    if not 1 < cells.width <= 200:
        return problems
    mark = _escape(layout.separator)

    def line(separators: int) -> str:
        return rf"[^{mark}\n]*(?:{mark}[^{mark}\n]*){{{separators}}}"

    last = cells.width - 1
    # Fewer than three separators in the right places may be chance, as in an address.
    whole_rows = rf"(?:{line(last)}\n){{{2 // last},}}"
    broken = cells.select(pl.all().str.contains("\n", literal=True).any()).row(0)
    swallowed = [
        pl.nth(at).str.contains(rf"\A{line(last - at)}\n{whole_rows}{line(at)}\z")
        for at in range(cells.width)
        if broken[at]
    ]
    if not swallowed:
        return problems
    reason = pl.lit("opens a quote that swallows the rows after it")
    return cells.select(pl.when(pl.any_horizontal(swallowed)).then(reason).otherwise(problems)).to_series()


def _escape(separator: str) -> str:
    return rf"\x{ord(separator):02x}"
