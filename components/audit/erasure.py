"""Erasing rows. The new files are made aside, the ledger commits, and only then do the old ones go."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel

from ..data.batches import REPORT, ROWS_IN_REPORT
from ..data.photos import locate
from ..data.purge import content_id, purge_cache, purge_remotes
from ..data.readings import tidy
from ..data.rows import SUSPECTS
from ..data.tables import Table
from ..errors import DouaneError, InputError
from ..faults import described
from ..files import canonical, check_folder, hash_file, hash_folder, settle, sync, write_durably
from ..operations.backup import back_up
from ..reports.pages import render
from ..settings import FILES
from ..workspace import Workspace
from .records import Batch, Erasure, Redaction
from .rulings import stated, who
from .tombstones import marks, write_without
from .whereabouts import Hit, Whereabouts


class Journal(BaseModel):
    """What is left to do once the ledger has the erasure. Paths are from the workspace."""

    format: Literal[1] = 1
    erasure: Erasure
    doomed: list[str]
    contents: list[str]
    """DVC's names for the files that held the rows."""


def erase(workspace: Workspace, ids: Sequence[str], places: Sequence[str], reason: str) -> dict[str, Any]:
    reason, person = stated(reason), who()
    with _everything_still(workspace):
        try:
            _finish(workspace)
        except DouaneError as error:
            raise DouaneError(f"Nothing was erased, since the last erasure is unfinished: {error}") from error
        found = Whereabouts(workspace, ids, places)
        summary = found.summary()
        if found.hits:
            journal = _Rewriter(found).prepare(person, reason)
            write_durably(workspace.state / "erasing" / "journal.json", journal.model_dump_json().encode())
            workspace.ledger.append(journal.erasure)
            _finish(workspace)
    return summary


def finish(workspace: Workspace) -> None:
    """Carry through an erasure that a crash or an absent remote interrupted."""
    with _everything_still(workspace):
        _finish(workspace)


def unfinished(workspace: Workspace) -> Journal | None:
    path = workspace.state / "erasing" / "journal.json"
    journal = Journal.model_validate_json(path.read_bytes()) if path.exists() else None
    return journal if journal and journal.erasure in workspace.history().erased.erasures else None


@contextmanager
def _everything_still(workspace: Workspace) -> Iterator[None]:
    """Waits for the jobs that read rows. Taking their locks also clears the drafts that a kill left."""
    with ExitStack() as locks:
        for job in [*(f"train-{name}" for name in sorted(workspace.settings.models)), "reproduce", "ingest"]:
            locks.enter_context(workspace.alone(job))
        yield


def _finish(workspace: Workspace) -> None:
    root, stage = workspace.root, workspace.state / "erasing"
    if journal := unfinished(workspace):
        for new in [path for path in (stage / "new").rglob("*") if path.is_file()]:
            target = root / new.relative_to(stage / "new")
            shutil.move(new, target)
            sync(target.parent)
        # Checkpoints and caches hold what was computed from rows, and are made again when needed.
        derived = [workspace.state / name for name in ("scratch", "cache", "bucket-inbox")]
        for path in [*(root / name for name in journal.doomed), *derived]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        folders = [root / folder for folder in journal.erasure.folders]
        contents = purge_cache(workspace, folders, journal.contents)
        try:
            back_up(workspace)
            purge_remotes(workspace, folders, contents)
        except Exception as error:
            raise DouaneError(
                f"The rows are erased here, but may still be in a remote ({described(error)}). "
                "Once it can be reached, run `douane audit erase --yes` to finish."
            ) from error
    shutil.rmtree(stage, ignore_errors=True)


class _Rewriter:
    def __init__(self, found: Whereabouts) -> None:
        self.found, self.workspace, self.history = found, found.workspace, found.history
        self.stage = self.workspace.state / "erasing"
        self.redactions: list[Redaction] = []
        self.replaced: dict[str, str] = {}
        self.folders: list[Path] = []
        self.outgoing: set[Path] = set()
        """The files that hold the rows. Those with no successor on the stage are deleted."""

    def prepare(self, person: str, reason: str) -> Journal:
        for hit in self.found.hits:
            self._rewrite(hit)
        for path in self.stage.rglob("*"):
            sync(path)
        erasure = Erasure(
            who=person,
            reason=reason,
            columns=self.found.columns,
            marks=sorted(marks(self.history, self.found.names)),
            redactions=self.redactions,
            replaced=self.replaced,
            folders=[self._relative(folder) for folder in self.folders],
            versions=self.found.versions,
        )
        files = [file for path in self.outgoing for file in (path, *path.rglob("*")) if file.is_file()]
        doomed = [self._relative(path) for path in self.outgoing if not self._staged(path).exists()]
        return Journal(erasure=erasure, doomed=doomed, contents=list(set(map(content_id, files))))

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.workspace.root).as_posix()

    def _staged(self, path: Path) -> Path:
        return self.stage / "new" / self._relative(path)

    def _replace(self, path: Path, content: bytes) -> None:
        self.outgoing.add(path)
        write_durably(self._staged(path), content)

    def _rewrite(self, hit: Hit) -> None:
        report = hit.path.with_name(hit.path.name + REPORT)
        self.outgoing |= {hit.path, report}
        if (table := self.found.table(hit.path, hit.batch)) is None:
            if hit.batch:
                raise InputError(f"{hit.path} can no longer be read as a table, so nothing was erased.")
            return
        kept = write_without(self.workspace, table, hit.rows, self._staged(hit.path))
        if kept.name != hit.path.name and hit.path.with_name(kept.name).exists():
            raise InputError(f"{hit.path} would be rewritten as {kept.name}, which exists. Rename that one.")
        # The inbox is taken in the order of its files' times.
        os.utime(kept, (hit.path.stat().st_atime, hit.path.stat().st_mtime))
        if report.exists():
            page = render(
                "erased", title=f"{kept.name} is in quarantine", reason="See `douane status`.", rows=[]
            )
            self._replace(hit.path.with_name(kept.name + REPORT), page.encode())
        photos = self._photo_names(table, hit.rows)
        self.outgoing.update(map(Path, locate(photos, [self.workspace.inbox]).drop_nulls()))
        if batch := hit.batch:
            self.redactions.append(
                Redaction(batch=batch.batch, file=kept.name, sha256=hash_file(kept), rows=hit.rows)
            )
            self.folders.append(self.workspace.batch_folder(batch.batch))
            self._photos(batch, photos)
            self._readings(batch, hit.rows)
            self._screenings(batch)

    def _photo_names(self, table: Table, rows: list[int]) -> pl.Series:
        """Those that only the erased rows name."""
        models = [*(version.settings for version in self.history.versions)]
        models += [model.model_dump() for model in self.workspace.settings.models.values()]
        erased, gone, kept = table.row_numbers.is_in(rows), set(), set()
        named = {model[source] for model in models for source in FILES if model.get(source)}
        for column in filter(table.has, named):
            names = tidy(table.column(column))
            gone |= set(names.filter(erased).drop_nulls())
            kept |= set(names.filter(~erased))
        return pl.Series(sorted(gone - kept), dtype=pl.String)

    def _photos(self, batch: Batch, names: pl.Series) -> None:
        index = self.workspace.batch_folder(batch.batch) / "photos.json"
        hashes: dict[str, str] = json.loads(index.read_bytes()) if index.exists() else {}
        if gone := {hashes.pop(name) for name in names if name in hashes}:
            self._replace(index, canonical(hashes))
            self.outgoing |= {index.with_name("photos") / sha256 for sha256 in gone - set(hashes.values())}

    def _readings(self, batch: Batch, rows: list[int]) -> None:
        """Every reading, since old versions were trained on the old ones. The new go in at once, unused."""
        readings = {
            self.history.erased.batch(record).reading_sha256
            for entry in self.history.entries
            if isinstance(record := entry.record, Batch) and record.batch == batch.batch
        }
        home, current = self.workspace.batch_folder(batch.batch), set()
        for old in readings:
            draft = shutil.copytree(check_folder(home / old[:12], old), self.stage / "reading")
            others = ~pl.col("row").cast(pl.Int64).is_in(rows)
            pl.read_parquet((draft / "rows.parquet").read_bytes()).filter(others).write_parquet(
                draft / "rows.parquet"
            )
            set_aside = pl.read_csv((draft / "set-aside.csv").read_bytes(), infer_schema=False)
            set_aside.filter(others).write_csv(draft / "set-aside.csv")
            self.replaced[old] = new = hash_folder(draft)
            current.add(home / new[:12])
            settle(draft, home / new[:12])
        self.outgoing |= {path.parent for path in home.glob("*/rows.parquet")} - current

    def _screenings(self, batch: Batch) -> None:
        for model, state in self.history.models.items():
            if (screening := state.screenings.get(batch.batch)) and (old := screening.evidence_sha256):
                folder = check_folder(self.workspace.screening_folder(model, batch.batch), old)
                suspects = pl.read_parquet(folder / SUSPECTS, glob=False)["row"].head(ROWS_IN_REPORT)
                title = f"{batch.file} was held for {model}"
                shutil.copytree(folder, self._staged(folder))
                page = render("erased", title=title, reason=screening.reason, rows=suspects.to_list())
                self._replace(folder / "report.html", page.encode())
                self.replaced[old] = hash_folder(self._staged(folder))
                self.folders.append(folder)
