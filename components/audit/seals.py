"""Binding the prediction log to the ledger, and letting it go once it is old."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from ..locks import lock
from ..workspace import Workspace
from .ledger import Entry
from .predictions import PredictionLog
from .records import Expiry, Seal


def expired_before(entries: Sequence[Entry]) -> str:
    return max((entry.record.before for entry in entries if isinstance(entry.record, Expiry)), default="")


def seals(entries: Sequence[Entry]) -> list[Seal]:
    """Those whose days have not expired."""
    first = expired_before(entries)
    return [entry.record for entry in entries if isinstance(entry.record, Seal) and entry.record.day >= first]


def unsealed(log: PredictionLog, entries: Sequence[Entry]) -> dict[str, int]:
    """The days with answers that no seal covers, and where in each they start."""
    ends, first = {seal.day: seal.end for seal in seals(entries)}, expired_before(entries)
    starts = {day: ends.get(day, 0) for day in log.days() if day >= first}
    return {day: start for day, start in starts.items() if log.file(day).stat().st_size > start}


def digest(path: Path, start: int, end: int) -> str:
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        file.seek(start)
        while piece := file.read(min(end - file.tell(), 2**20)):
            sha256.update(piece)
    return sha256.hexdigest()


def is_intact(log: PredictionLog, seal: Seal) -> bool:
    return log.file(seal.day).exists() and digest(log.file(seal.day), seal.start, seal.end) == seal.sha256


def seal(workspace: Workspace, only_if_due: bool = False) -> list[Seal]:
    """Seal the answers since the last seal.

    Today's are due only once the ledger has grown anyway, so that an idle schedule adds one entry a day.
    """
    log, made = PredictionLog(workspace), []
    with lock(workspace.state / "locks" / "seal"):
        entries = workspace.ledger.read()
        for day, start in unsealed(log, entries).items():
            if only_if_due and not _is_due(log, day, start, entries):
                continue
            if (end := log.committed_bytes(day)) > start:
                made.append(Seal(day=day, start=start, end=end, sha256=digest(log.file(day), start, end)))
                workspace.ledger.append(made[-1])
    return made


def _is_due(log: PredictionLog, day: str, start: int, entries: Sequence[Entry]) -> bool:
    if day < f"{datetime.now(UTC):%Y%m%d}":
        return True
    news = next((entry.at for entry in reversed(entries) if not isinstance(entry.record, Seal)), None)
    oldest = next(log.blocks(day, start), None)
    return bool(news and oldest and datetime.fromisoformat(oldest["at"]) < news)


def older_than(workspace: Workspace, years: int) -> tuple[str, list[str]]:
    """The first day to keep, and the logged days before it."""
    today = datetime.now(UTC)
    first = f"{max(today.year - years, 0):04}{today:%m%d}"
    return first, [day for day in PredictionLog(workspace).days() if day < first]


def expire(workspace: Workspace, years: int, who: str) -> None:
    first, days = older_than(workspace, years)
    if days:
        workspace.ledger.append(Expiry(before=first, who=who))
    for day in days:
        PredictionLog(workspace).file(day).unlink()
