"""Finding the rows to erase in every file that a workspace keeps: accepted, in quarantine or in the inbox."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ..data import inbox
from ..data.batches import REPORT
from ..data.readings import ID_SEPARATOR, tidy
from ..data.tables import Table
from ..errors import InputError, IntegrityError
from ..files import hash_file
from ..progress import step
from ..workspace import Workspace
from .records import Batch
from .sightings import PLACES, parse_place, uses
from .tombstones import marks, names_in, read_somehow


@dataclass(frozen=True)
class Hit:
    path: Path
    batch: Batch | None
    """None in the quarantine and the inbox."""
    rows: list[int]
    """Empty if the file is no table, and so can only go whole."""


class Whereabouts:
    """Rows are named by their ids. Without ids they are named by their inputs, so equal rows go together."""

    def __init__(self, workspace: Workspace, ids: Sequence[str], places: Sequence[str]) -> None:
        self.workspace, self.history = workspace, workspace.history()
        settings = workspace.settings
        if not self.history.entries:
            raise InputError("Nothing has been ingested yet. Remove the rows from the files in the inbox.")
        if ids and not settings.data.id:
            raise InputError("Rows have no ids in this workspace. Name each with --row BATCH:ROW.")
        self._inputs = list(
            dict.fromkeys(name for model in settings.models.values() for name in model.input_columns)
        )
        self._places = [parse_place(self.history, place) for place in places]
        named = [self._row(batch, row) for batch, row in self._places]
        self.columns = settings.data.id
        if any(names_in(row, self.columns)[0] is None for row in named):
            if ids or any(names_in(row, self.columns)[0] for row in named):
                raise InputError("Some of these rows have an id and some have none. Erase each kind apart.")
            self.columns = [name for name in self._inputs if all(row.has(name) for row in named)]
        self._asked = tidy(pl.Series(ids, dtype=pl.String)).drop_nulls().to_list()
        self.names: list[str] = sorted(
            {*self._asked, *(names_in(row, self.columns)[0] for row in named)} - {None}
        )

    def _row(self, batch: str, row: int) -> Table:
        record = self.history.batches[batch]
        table = self.table(self.workspace.original(record), record)
        if table is None or row not in table.row_numbers:
            raise InputError(
                f"{record.file} has no row {row}. Rows are numbered as a spreadsheet shows them."
            )
        return table.take(table.row_numbers == row)

    def table(self, path: Path, batch: Batch | None) -> Table | None:
        # Rewriting a changed file would put the ledger's signature under the change.
        if batch and not (path.exists() and hash_file(path) == self.history.erased.original_sha256(batch)):
            raise IntegrityError(
                f"{path} is missing or has been changed. Restore it with `dvc checkout --force`."
            )
        return read_somehow(self.workspace, path)

    def _files(self) -> list[tuple[Path, Batch | None]]:
        workspace = self.workspace
        loose = [path for path in sorted(workspace.quarantine.glob("*")) if not path.name.endswith(REPORT)]
        loose += inbox.complete(inbox.deliveries(workspace.inbox))
        accepted = [(workspace.original(batch), batch) for batch in self.history.batches.values()]
        return [*accepted, *((path, None) for path in loose if path.is_file())]

    @cached_property
    def hits(self) -> list[Hit]:
        hits: list[Hit] = []
        met: set[str] = set()
        contents: set[str] = set()
        without_names = []
        with step("Searching every delivered file"):
            for path, batch in self._files():
                if (table := self.table(path, batch)) is None:
                    if self._is_mentioned_in(path):
                        hits.append(Hit(path, batch, []))
                elif all(map(table.has, self.columns)):
                    names = names_in(table, self.columns)
                    named = names.is_in(self.names).fill_null(False)
                    met.update(names.filter(named))
                    contents.update(names_in(table.take(named), self._inputs).drop_nulls())
                    hits += self._hit(path, batch, table, named, table.problems.is_not_null())
                else:
                    without_names.append((path, batch))
            # A file from before the ids, or one refused for want of them, may hold the same rows.
            for path, batch in without_names:
                if (table := self.table(path, batch)) is not None:
                    same = names_in(table, self._inputs).is_in(contents).fill_null(False)
                    hits += self._hit(path, batch, table, same, table.problems.is_not_null() | (not batch))
        self._refuse_unknown(met, hits)
        return hits

    def _hit(
        self, path: Path, batch: Batch | None, table: Table, named: pl.Series, unsure: pl.Series
    ) -> list[Hit]:
        """Where the columns cannot be trusted, a row goes if it mentions a name anywhere."""
        rows = {row for name, row in self._places if batch and name == batch.batch}
        rows.update(table.row_numbers.filter(named))
        if self.names and len(doubtful := table.take(unsure)):
            lines = doubtful.cells.select(
                pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)
            ).to_series()
            rows.update(doubtful.row_numbers.filter(self._mentions(tidy(lines))))
        return [Hit(path, batch, sorted(rows))] if rows else []

    def _mentions(self, lines: pl.Series) -> pl.Series:
        telling = [max(name.split(ID_SEPARATOR), key=len) for name in self.names]
        either = "|".join(pl.escape_regex(part) for part in telling)
        return lines.str.contains(rf"(?:^|\W)(?:{either})(?:\W|$)").fill_null(False)

    def _is_mentioned_in(self, path: Path) -> bool:
        with path.open(encoding="utf-8", errors="replace") as file:
            while self.names and (lines := file.readlines(2**22)):
                # Without its NULs, an id in UTF-16 reads as it does in ASCII.
                if self._mentions(pl.Series(["".join(lines).replace("\0", "")])).item():
                    return True
        return False

    def _refuse_unknown(self, met: set[str], hits: list[Hit]) -> None:
        erased = {mark for erasure in self.history.erased.erasures for mark in erasure.marks}
        asked = zip(self._asked, marks(self.history, self._asked), strict=True)
        unknown = [name for name, mark in asked if name not in met and mark not in erased]
        if unknown and not (hits and len(self._asked) == 1):
            raise InputError(
                f"No delivered row has the id {', '.join(map(repr, unknown[:10]))}. Nothing was erased. "
                f"An id is its columns ({', '.join(self.columns)}) joined by {ID_SEPARATOR}."
            )

    @cached_property
    def versions(self) -> list[str]:
        rows = [(hit.batch.batch, row) for hit in self.hits if hit.batch for row in hit.rows]
        met = uses(self.workspace, self.history, pl.DataFrame(rows, PLACES, orient="row"))
        return list(
            dict.fromkeys(f"{use['model']}@{use['version']}" for use in met if use["how"] != "holdout")
        )

    def summary(self) -> dict[str, Any]:
        files = [
            {"file": str(hit.path.relative_to(self.workspace.root)), "rows": hit.rows, "whole": not hit.rows}
            for hit in self.hits
        ]
        return {"files": files, "versions": self.versions}
