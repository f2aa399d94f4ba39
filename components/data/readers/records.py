"""Parquet and JSON, whose values have types and whose rows name their own columns."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from ...errors import InputError
from .limits import LIMITS, check_limit
from .table import Table, make_table, text_frame
from .text import FENCE, open_text, read_line

PIECE_ROWS = 50_000
JSON = json.JSONDecoder(strict=False)

Numbered = tuple[int, dict[str, object] | None]


def read_parquet(path: Path, columns: Sequence[str], name: str) -> Iterator[Table]:
    try:
        scan = pl.scan_parquet(path, glob=False)
        schema = scan.collect_schema()
        check_limit(name, len(schema), "columns")
        check_limit(name, scan.select(pl.len()).collect().item(), "rows")
        if not schema:
            raise InputError(f"{name} is empty: it has no columns. Export it again.")
        row = 1
        yield make_table(text_frame([], len(schema)), schema.names(), row, name)
        for piece in scan.collect_batches(chunk_size=PIECE_ROWS):
            yield make_table(pl.DataFrame([as_text(column) for column in piece]), schema.names(), row, name)
            row += piece.height
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name} cannot be read as Parquet ({error}). Export it again.") from error


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as a person would type it."""
    if column.dtype.is_float():
        text = pl.first().fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return column.to_frame().select(text).to_series()
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, map(_spell, column.to_list()), pl.String)
    return column.cast(pl.String)


def read_json(path: Path, columns: Sequence[str], name: str) -> Iterator[Table]:
    # A first pass finds the columns, since a key may first appear on the last line.
    keys: dict[str, object] = {}
    array = _array(path, name)
    for _, record in array or _lines(path, name):
        keys.update(record or {})
        check_limit(name, len(keys), "columns")
    if not keys:
        raise InputError(f"{name} has no rows. Write an array of JSON objects, or one on each line.")
    header = [_spell(own) or "" for own in keys]
    records = iter(array or _lines(path, name))
    while piece := list(islice(records, PIECE_ROWS)):
        rows = [[_spell(record.get(own)) if record else None for own in keys] for _, record in piece]
        problems = ["is not a JSON object" if record is None else None for _, record in piece]
        table = make_table(text_frame(rows, len(keys)), header, 1, name, pl.Series(problems, dtype=pl.String))
        numbers = pl.Series("row", [number for number, _ in piece], pl.Int64)
        yield Table(table.cells, numbers, table.problems, table.header, name)


def _array(path: Path, name: str) -> list[Numbered] | None:
    """The rows of a file that is one array of objects, which can only be loaded whole."""
    with open_text(path, name) as file:
        if not re.match(r"\s*\[\s*\{", text := file.read(1000)):
            return None
        text += file.read(LIMITS["characters in a JSON array"])
    check_limit(name, len(text), "characters in a JSON array")
    try:
        rows = JSON.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}. Mend it, or export it again.") from error
    return [(number, row if isinstance(row, dict) else None) for number, row in enumerate(rows, start=1)]


def _lines(path: Path, name: str) -> Iterator[Numbered]:
    with open_text(path, name) as file:
        for number, line in enumerate(iter(lambda: read_line(file, name), ""), start=1):
            if not line.isspace() and not line.startswith((FENCE, "//", "#")):
                try:
                    record = JSON.decode(line.lstrip("\ufeff"))
                except (ValueError, RecursionError):
                    record = None
                yield number, record if isinstance(record, dict) else None


def _spell(value: object) -> str | None:
    match value:
        case None:
            return None
        case str():
            # JSON can spell half of a surrogate pair, which UTF-8 cannot hold.
            return value if value.isascii() else value.encode(errors="replace").decode()
        case float():
            return None if value != value else repr(value).removesuffix(".0")
        case bytes():
            return value.decode(errors="backslashreplace")
        case bool() | list() | dict():
            return _spell(json.dumps(value, ensure_ascii=False, default=str))
        case _:
            return str(value)
