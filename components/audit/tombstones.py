"""Knowing an erased row when it is met again, and storing a file without it."""

import csv
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from ..data.readings import declaration_ids, needed_columns, review_columns
from ..data.tables import Table, read_table
from ..errors import DouaneError, InputError
from ..files import hash_file
from ..settings import DataSettings
from ..workspace import Workspace
from .history import History
from .records import Redaction

DELIMITED = (".csv", ".tsv", ".txt")


def names_in(table: Table, columns: Sequence[str]) -> pl.Series:
    """What some columns call each row, spelled as an id is. Null if the table lacks one of them."""
    return declaration_ids(table, DataSettings(id=list(columns)))


def marks(history: History, names: Iterable[str]) -> list[str]:
    salt = history.entries[0].hash
    return [hashlib.sha256(f"{salt}{name}".encode()).hexdigest() for name in names]


def read_somehow(workspace: Workspace, path: Path) -> Table | None:
    """A delivered file, even one that lacks columns. None if it is no table."""
    settings = workspace.settings
    inputs = [model.input_columns for model in settings.models.values()]
    for columns in (
        needed_columns(settings),
        *inputs,
        *filter(None, [review_columns(settings.data)]),
        settings.data.id,
        [],
    ):
        with suppress(InputError):
            return read_table(path, columns)
    return None


def keep_out(workspace: Workspace, copy: Path, sha256: str) -> Path:
    """The copy of a new delivery, rewritten if it repeats rows that were erased."""
    history = workspace.history()
    by_columns: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for erasure in history.erased.erasures:
        by_columns[tuple(erasure.columns)] += erasure.marks
    if not by_columns or (table := read_somehow(workspace, copy)) is None:
        return copy
    erased = pl.any_horizontal(
        pl.Series(marks(history, names_in(table, columns).fill_null("")), dtype=pl.String).is_in(known)
        for columns, known in by_columns.items()
    )
    rows = table.row_numbers.filter(pl.select(erased).to_series()).to_list()
    if not rows:
        return copy
    copy.unlink()
    kept = write_without(workspace, table, rows, copy)
    redaction = Redaction(batch=sha256[:12], file=kept.name, sha256=hash_file(kept), rows=rows)
    if history.erased.originals.get(redaction.batch) != redaction:
        workspace.ledger.append(redaction)
    return kept


def write_without(workspace: Workspace, table: Table, rows: Sequence[int], path: Path) -> Path:
    """Write a table with blanks in place of some rows. Returns the file, whose name may gain a suffix.

    Delimited text becomes UTF-8 CSV. All else becomes JSON Lines, where no cell can turn into a formula.
    """
    kept = table.take(~table.row_numbers.is_in(rows))
    as_csv = path.name.lower().removesuffix(".gz").endswith(DELIMITED) and table.row_numbers[0] > 1
    suffix = ".csv" if as_csv else ".jsonl"
    path = path if path.name.lower().endswith(suffix) else path.with_name(path.name + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    (_write_csv if as_csv else _write_json_lines)(kept, path)

    again = read_somehow(workspace, path)
    if again is None or not _sound_rows(again).equals(_sound_rows(kept)):
        raise DouaneError(
            f"{table.name} cannot be rewritten without changing its other rows. It is untouched."
        )
    return path


def _sound_rows(table: Table) -> pl.DataFrame:
    filled = table.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    sound = table.take(table.problems.is_null() & filled)
    return pl.DataFrame(
        {"row": sound.row_numbers, **{str(at): cells for at, cells in enumerate(sound.cells)}}
    )


def _spaced(table: Table, line: int) -> Iterator[tuple[str, tuple[str | None, ...], str | None]]:
    """Each row with its problem, after the blank lines that bring it to its number."""
    for number, cells, problem in zip(
        table.row_numbers, table.cells.iter_rows(), table.problems, strict=True
    ):
        yield "\n" * (number - line - 1), cells, problem
        line = number


def _write_csv(table: Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table.cells.columns)
        for gap, cells, problem in _spaced(table, 1):
            file.write(gap)
            # One cell too many, so that a row that could not be trusted is still set aside.
            writer.writerow([*cells, problem] if problem else cells)


def _write_json_lines(table: Table, path: Path) -> None:
    names = table.cells.columns
    with path.open("w", encoding="utf-8") as file:
        for gap, cells, problem in _spaced(table, 0):
            row = problem or dict(zip(names, cells, strict=True))
            file.write(f"{gap}{json.dumps(row, ensure_ascii=False)}\n")
        if table.problems.is_not_null().all():
            file.write(f"{json.dumps(dict.fromkeys(names))}\n")  # Only a row can name the columns.
