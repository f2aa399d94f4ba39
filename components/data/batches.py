"""Accepting delivered files as batches, or setting them aside in quarantine."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import polars as pl

from ..audit.records import Batch, Quarantine
from ..audit.tombstones import keep_out
from ..errors import InputError
from ..files import canonical, hash_file, hash_folder, replacing, settle, write_durably
from ..progress import say, step
from ..reports.pages import render
from ..workspace import Workspace
from . import inbox
from .contract import Validation, validate
from .photos import locate, photo_folders
from .readers.limits import check_limit
from .readings import (
    FORMAT,
    Reading,
    needed_columns,
    read_reviews,
    read_rows,
    reading_digest,
    review_columns,
    taxonomy_of,
)
from .stored import typed_rows
from .suggestions import with_suggestions
from .tables import read_table
from .writing import write_tables

REPORT = ".report.html"
ROWS_IN_REPORT = 1000
UNREADABLE = "It cannot be read, or lacks a column. The report beside it in quarantine/ says how to mend it."


@dataclass(frozen=True)
class Receipt:
    """What became of one delivered file."""

    file: str
    batch: str | None
    status: Literal["accepted", "duplicate", "quarantined"]
    rows: int = 0
    rejected_rows: int = 0
    reason: str | None = None
    notes: list[str] = field(default_factory=list)
    report: str | None = None
    """The file that lists the bad rows."""

    def __str__(self) -> str:
        summary = f"{self.rows:,} rows accepted" if self.status == "accepted" else self.status
        if self.status == "accepted" and self.rejected_rows:
            summary += f", {self.rejected_rows:,} set aside"
        details = [self.reason, *self.notes, self.report and f"See {self.report}"]
        return "\n  ".join([f"{self.file}: {summary}", *filter(None, details)])


def ingest(workspace: Workspace, paths: Sequence[Path]) -> list[Receipt]:
    """Take in the named files. Those in the inbox or the quarantine are moved, others are copied."""
    if missing := [str(path) for path in paths if not path.is_file()]:
        raise InputError(f"No such file: {', '.join(missing)}.")
    if growing := set(paths) - set(inbox.complete(paths)):
        raise InputError(f"{min(growing)} is still being written. Try again when it is complete.")
    return _ingest(workspace, paths)


def ingest_inbox(workspace: Workspace) -> list[Receipt]:
    found = inbox.deliveries(workspace.inbox)
    ready = inbox.complete(found)
    for path in set(found) - set(ready):
        say(f"{path.name} is still being written: left for the next run")
    return _ingest(workspace, ready)


def _ingest(workspace: Workspace, paths: Sequence[Path]) -> list[Receipt]:
    # A broken tariff file is the workspace's fault, and must not send good batches to quarantine.
    for model in workspace.settings.models.values():
        taxonomy_of(workspace, model)
    receipts = []
    with workspace.alone("ingest") as drafts:
        for number, path in enumerate(paths):
            # Another process may have taken the file while this one waited.
            if path.exists():
                with step(f"Checking {path.name}"):
                    receipts.append(_take(workspace, path.absolute(), drafts / str(number)))
        _read_again(workspace, drafts)
    return receipts


def _take(workspace: Workspace, path: Path, draft: Path) -> Receipt:
    ours = path.parent.resolve() in (workspace.inbox.resolve(), workspace.quarantine.resolve())
    stamp = inbox.stamp_of(path)
    try:
        check_limit(path.name, path.stat().st_size, "bytes")
    except InputError as error:
        return _refuse_unread(workspace, path, str(error), ours)

    # Everything is read from a copy, so that the bytes hashed are the bytes checked and kept.
    copy = draft / "original" / path.name
    copy.parent.mkdir(parents=True)
    shutil.copyfile(path, copy)
    sha256 = hash_file(copy)
    copy = copy.rename(copy.with_name(path.name.removeprefix(f"{sha256[:12]}-")))

    history = workspace.history()
    if known := history.batches.get(sha256[:12]):
        withdrawn = ", which was withdrawn" if known.batch in history.withdrawn else ""
        receipt = Receipt(
            copy.name, known.batch, "duplicate", reason=f"The same bytes as {known.file}{withdrawn}."
        )
        ours = ours and workspace.original(known).exists()
    else:
        receipt = _admit(workspace, keep_out(workspace, copy, sha256), sha256, photo_folders(workspace, path))

    # The bytes are safe elsewhere by now, unless the sender has written more.
    in_quarantine = receipt.report == f"{path.resolve()}{REPORT}"
    if ours and not in_quarantine and inbox.stamp_of(path) == stamp:
        path.unlink()
        path.with_name(path.name + REPORT).unlink(missing_ok=True)
    shutil.rmtree(draft, ignore_errors=True)
    return receipt


def _admit(workspace: Workspace, copy: Path, sha256: str, folders: list[Path]) -> Receipt:
    draft = copy.parents[1]
    try:
        reading = _read(workspace, copy, _photo_keeper(draft, [*folders, workspace.inbox]))
    except InputError as error:
        return _quarantine(workspace, copy, sha256, str(error), None)
    validation = validate(reading, workspace.settings.data)
    if validation.failure:
        return _quarantine(workspace, copy, sha256, validation.failure, reading.set_aside)

    batch = _store(workspace, copy, sha256, reading, validation, draft / "reading")
    (draft / "reading").rename(draft / workspace.reading_folder(batch).name)
    settle(draft, workspace.batch_folder(batch.batch))
    workspace.ledger.append(batch)
    bad = reading.set_aside
    return Receipt(
        batch.file,
        batch.batch,
        "accepted",
        batch.rows,
        batch.rejected_rows,
        reason="; ".join(f"row {row}: {reason}" for row, reason in bad.head(3).iter_rows()) or None,
        notes=reading.notes,
        report=str(workspace.reading_folder(batch) / "set-aside.csv") if bad.height else None,
    )


def _read(workspace: Workspace, file: Path, keeper: Callable[[pl.Series], pl.Series]) -> Reading:
    """A file that lacks the products' columns may have those of their reviews."""
    settings = workspace.settings
    try:
        table = read_table(file, needed_columns(settings))
    except InputError as error:
        if not settings.data.reviews:
            raise
        try:
            return read_reviews(read_table(file, review_columns(settings.data)), settings)
        except InputError as other:
            raise InputError(f"{error} Nor is it a table of reviews: {other}") from error
    return with_suggestions(
        read_rows(table, workspace, settings, keeper), table, workspace, datetime.now(UTC)
    )


def _store(
    workspace: Workspace, original: Path, sha256: str, reading: Reading, validation: Validation, folder: Path
) -> Batch:
    folder.mkdir()
    sound = reading.sound
    sound.write_parquet(folder / "rows.parquet")
    write_tables([reading.set_aside], folder / "set-aside.csv")
    result = {"format": FORMAT, "checks": validation.checks, "notes": reading.notes}
    (folder / "validation.json").write_bytes(canonical(result))
    return Batch(
        batch=sha256[:12],
        file=original.name,
        sha256=sha256,
        reading=reading_digest(workspace.settings),
        reading_sha256=hash_folder(folder),
        rows=sound.height,
        rejected_rows=reading.rows.height - sound.height,
    )


def _photo_keeper(batch: Path, folders: list[Path]) -> Callable[[pl.Series], pl.Series]:
    """Copies photos and videos into a batch, and gives their hashes. A later reading finds them by name."""

    def keep(names: pl.Series) -> pl.Series:
        index = batch / "photos.json"
        hashes: dict[str, str] = json.loads(index.read_bytes()) if index.exists() else {}
        new = names.drop_nulls().unique()
        new = new.filter(~new.is_in(list(hashes)))
        for name, path in zip(new, locate(new, folders), strict=True):
            if path:
                hashes[name] = hash_file(Path(path))
                with replacing(batch / "photos" / hashes[name]) as draft:
                    shutil.copyfile(path, draft)
        write_durably(index, canonical(hashes))
        return names.replace_strict(hashes, default=None, return_dtype=pl.String)

    return keep


def _quarantine(
    workspace: Workspace, copy: Path, sha256: str, reason: str, bad: pl.DataFrame | None
) -> Receipt:
    """`bad` is None where the file could not be read at all."""
    # A reader's message may quote a row, and nothing can be erased from the ledger.
    recorded = UNREADABLE if bad is None else reason
    bad = pl.DataFrame() if bad is None else bad
    record = Quarantine(
        batch=sha256[:12], file=copy.name, sha256=sha256, rejected_rows=bad.height, reason=recorded
    )
    kept = workspace.quarantine / f"{record.batch}-{copy.name}"
    with replacing(kept) as draft:
        copy.replace(draft)
    report = _report(kept, reason, bad)
    if workspace.history().quarantined.get(record.batch) != record:
        workspace.ledger.append(record)
    return Receipt(record.file, record.batch, "quarantined", 0, bad.height, reason, report=report)


def _refuse_unread(workspace: Workspace, path: Path, reason: str, ours: bool) -> Receipt:
    """An oversized file is neither hashed nor copied, so it has no id and no entry in the ledger."""
    if not ours:
        return Receipt(path.name, None, "quarantined", reason=reason)
    workspace.quarantine.mkdir(exist_ok=True)
    kept = workspace.quarantine / f"{path.stat().st_mtime_ns}-{path.name}"
    shutil.move(path, kept)
    return Receipt(
        path.name, None, "quarantined", reason=reason, report=_report(kept, reason, pl.DataFrame())
    )


def _report(kept: Path, reason: str, bad: pl.DataFrame) -> str:
    page = render(
        "quarantine", file=kept.name, reason=reason, count=bad.height, rows=bad.head(ROWS_IN_REPORT)
    )
    write_durably(kept.with_name(kept.name + REPORT), page.encode())
    return f"{kept.resolve()}{REPORT}"


def outdated(workspace: Workspace) -> list[Batch]:
    """The batches that today's settings would read differently."""
    digest = reading_digest(workspace.settings)
    return [batch for batch in workspace.history().batches.values() if batch.reading != digest]


def _read_again(workspace: Workspace, drafts: Path) -> None:
    for old in outdated(workspace):
        original, folder = workspace.original(old), workspace.batch_folder(old.batch)
        with step(f"Reading {old.file} again with the new settings"):
            before = typed_rows(workspace, old).columns
            if "review" in before:
                reading = _reviews_again(workspace, original)
            else:
                known = {role.partition(":")[2] for role in before if ":" in role}
                table = read_table(
                    original, [name for name in needed_columns(workspace.settings) if name in known]
                )
                keeper = _photo_keeper(folder, photo_folders(workspace, workspace.inbox / old.file))
                reading = read_rows(table, workspace, workspace.settings, keeper)
                reading = with_suggestions(
                    reading, table, workspace, workspace.history().arrivals[old.batch].at
                )
            validation = validate(reading, workspace.settings.data)
            # A batch that no longer has a model's columns stays, empty. One with contested ids cannot.
            if validation.failure and reading.sound.height:
                raise InputError(
                    f"The new settings do not suit the earlier batch {old.file}. {validation.failure}"
                )
            batch = _store(workspace, original, old.sha256, reading, validation, drafts / old.batch)
            if not workspace.reading_folder(batch).exists():
                settle(drafts / old.batch, workspace.reading_folder(batch))
            workspace.ledger.append(batch)


def _reviews_again(workspace: Workspace, original: Path) -> Reading:
    settings = workspace.settings
    if not settings.data.reviews:
        raise InputError(
            f"The earlier batch {original.name} holds reviews. Keep `reviews` under [data] in douane.toml."
        )
    return read_reviews(read_table(original, review_columns(settings.data)), settings)
