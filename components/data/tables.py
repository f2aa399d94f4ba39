"""Reading a user's table, whatever its format and however it was saved."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from zipfile import BadZipFile

from ..errors import InputError
from .readers.delimited import read_delimited
from .readers.headers import locate
from .readers.limits import check_limit
from .readers.records import read_json, read_parquet
from .readers.table import Table, join_tables

__all__ = ["SUFFIXES", "Table", "read_chunks", "read_table"]


def _read_workbook(path: Path, columns: Sequence[str], name: str) -> Iterator[Table]:
    from .readers.sheets import read_sheets

    return read_sheets(path, columns, name)


_READERS: dict[str, Callable[[Path, Sequence[str], str], Iterator[Table]]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _read_workbook),
    **dict.fromkeys([".json", ".jsonl", ".ndjson", ".json.gz", ".jsonl.gz", ".ndjson.gz"], read_json),
    ".parquet": read_parquet,
}
SUFFIXES = tuple(_READERS)


def read_table(path: Path | str, columns: Sequence[str] = (), *, name: str | None = None) -> Table:
    """Read every column of a file as text.

    `columns` are those that the caller needs: they point to the header, the separator and the sheet.
    `name` stands for the file in messages, and gives its format. Raises InputError if the file as a
    whole cannot be read. A bad row only gets an entry in `problems`.
    """
    return join_tables(list(_read_pieces(Path(path), columns, name)))


def read_chunks(
    path: Path | str, columns: Sequence[str] = (), rows: int = 50_000, *, name: str | None = None
) -> Iterator[Table]:
    """What `read_table` returns, `rows` at a time. There is at least one chunk, which may be empty."""
    held: list[Table] = []
    for piece in _read_pieces(Path(path), columns, name):
        held.append(piece)
        if sum(map(len, held)) > rows:
            table = join_tables(held)
            *starts, last = range(0, len(table), rows)
            yield from (table.take(slice(start, start + rows)) for start in starts)
            held = [table.take(slice(last, None))]
    yield join_tables(held)


def _read_pieces(path: Path, columns: Sequence[str], name: str | None) -> Iterator[Table]:
    name = name or path.name
    reader = next((read for suffix, read in _READERS.items() if name.lower().endswith(suffix)), None)
    try:
        size = path.stat().st_size
        if reader is None:
            raise InputError(f"{name} is not a kind of file that douane reads: {', '.join(SUFFIXES)}.")
        if not size:
            raise InputError(f"{name} is empty. Export it again.")
        check_limit(name, size, "bytes")
        pieces = reader(path, columns, name)
        first = next(pieces)
        locate(columns, first.header, name)
        yield first
        yield from pieces
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}. Check its name and folder.") from error
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        raise InputError(
            f"{name} cannot be read: {error}. Check that it is whole, and what its name says."
        ) from error
