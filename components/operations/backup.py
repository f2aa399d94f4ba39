"""Backing a workspace up to its remote.

DVC sends the batches and models. Every other file goes under its SHA-256, and a signed manifest names them.
Replacing the manifest is the only commit, and it succeeds only for the machine that read the last one.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from ..audit.history import History
from ..audit.ledger import Entry, public_keys
from ..audit.predictions import PredictionLog
from ..audit.seals import digest, expired_before
from ..data.inbox import stamp_of
from ..data.snapshots import pointer_of, push, snapshot_taken, stored_folders
from ..errors import DouaneError, IntegrityError
from ..files import canonical, hash_file
from ..workspace import Workspace
from .storage import Bucket, ChangedError, Folder, open_storage

FORMAT = 1
MANIFEST = "manifest.json"


class Kept(BaseModel):
    sha256: str
    size: int

    @property
    def name(self) -> str:
        return f"files/{self.sha256}"


class Manifest(BaseModel):
    format: int = FORMAT
    entries: int = 0
    head: str = ""
    """The hash of the ledger's last entry."""
    files: dict[str, Kept] = {}
    """By their paths from the workspace."""
    signature: str = ""

    @property
    def signed(self) -> bytes:
        return b"douane backup\n" + canonical(self.model_dump(exclude={"signature"}))


def read_manifest(storage: Folder | Bucket) -> tuple[Manifest, str | None]:
    """The manifest and its tag. Without a tag, the remote is empty."""
    if not (found := storage.read(MANIFEST)):
        return Manifest(), None
    try:
        if json.loads(found[0])["format"] > FORMAT:
            raise DouaneError("The backup was made by a later douane. Upgrade this one.")
        return Manifest.model_validate_json(found[0]), found[1]
    except (ValueError, KeyError, TypeError) as error:
        raise IntegrityError(
            f"The remote's {MANIFEST} cannot be read. Restore it, or delete it and run `douane backup`."
        ) from error


def check_not_behind(workspace: Workspace) -> None:
    """Call it before writing, so that a machine that has been replaced does not begin a fork."""
    if remote := workspace.settings.operations.remote:
        _check_extends(read_manifest(open_storage(remote))[0], workspace.ledger.read(), remote)


def _check_extends(manifest: Manifest, entries: Sequence[Entry], remote: str) -> None:
    if manifest.entries and manifest.head not in [entry.hash for entry in entries[: manifest.entries][-1:]]:
        raise _forked(remote, f"ledger entry {manifest.entries}")


def _forked(remote: str, what: str) -> IntegrityError:
    return IntegrityError(
        f"Another machine or workspace has written to {remote}: this one lacks its {what}. "
        f"Only one may write. Stop this one and go on from `douane -C NEW_FOLDER recover {remote}`, "
        "or give it a `remote` of its own."
    )


def back_up(workspace: Workspace) -> Manifest | None:
    """Take a snapshot and, if there is a remote, bring that up to date."""
    with snapshot_taken(workspace) as (history, drafts):
        remote = workspace.settings.operations.remote
        if not remote or not history.entries:
            return None
        storage = open_storage(remote)
        old, tag = read_manifest(storage)
        _check_extends(old, history.entries, remote)
        files = dict(_gather(workspace, history, old, drafts))
        if files == old.files:
            return old

        changed = [path for path, kept in files.items() if kept != old.files.get(path)]
        if pointers := [workspace.root / path for path in changed if is_pointer(path)]:
            push(workspace, pointers, drafts)
        storage.upload({files[path].name: drafts / "files" / path for path in changed})
        new = _signed(workspace, history, files)
        try:
            storage.swap(MANIFEST, canonical(new.model_dump()), tag)
        except ChangedError as error:
            raise _forked(remote, "latest backup") from error
        storage.delete(
            list({kept.name for kept in old.files.values()} - {kept.name for kept in files.values()})
        )
        return new


def is_pointer(path: str) -> bool:
    return path.endswith(".dvc") and path.startswith(("data/", "models/", "screenings/"))


def _signed(workspace: Workspace, history: History, files: dict[str, Kept]) -> Manifest:
    from ..audit.keys import signing_key

    manifest = Manifest(entries=len(history.entries), head=history.entries[-1].hash, files=files)
    key = signing_key(workspace.ledger.keys, public_keys(history.entries)[-1])
    return manifest.model_copy(update={"signature": key.sign(manifest.signed).hex()})


def _gather(
    workspace: Workspace, history: History, old: Manifest, drafts: Path
) -> Iterator[tuple[str, Kept]]:
    """Every file that DVC does not keep. A changed one is copied, so that what is hashed is what is sent."""
    root = workspace.root

    def draft_of(path: Path) -> tuple[str, Path]:
        name = path.relative_to(root).as_posix()
        (drafts / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        return name, drafts / "files" / name

    def small(path: Path, content: bytes) -> tuple[str, Kept]:
        name, draft = draft_of(path)
        kept = Kept(sha256=hashlib.sha256(content).hexdigest(), size=len(content))
        if kept != old.files.get(name):
            draft.write_bytes(content)
        return name, kept

    def large(path: Path, size: int) -> tuple[str, Kept]:
        name, draft = draft_of(path)
        kept = old.files.get(name)
        if kept and kept.size == size and _begins_with(path, kept):
            return name, kept
        with shutil.copyfile(path, draft).open("r+b") as file:
            file.truncate(size)
        return name, Kept(sha256=hash_file(draft), size=size)

    with workspace.ledger.path.open("rb") as ledger:
        yield small(workspace.ledger.path, b"".join(islice(ledger, len(history.entries))))
    for path in {*_settings_files(workspace), *map(pointer_of, stored_folders(workspace, history))}:
        yield small(path, path.read_bytes())
    for path in workspace.quarantine.glob("[!.]*"):
        # A corrected file may be on its way out.
        with suppress(FileNotFoundError, IsADirectoryError):
            yield large(path, path.stat().st_size)

    # A day's answers leave the backup when they expire, and not because this machine has lost them.
    log, first = PredictionLog(workspace), expired_before(history.entries)
    logged = {Path(name).stem: name for name in old.files if (root / name).parent == log.folder}
    days = log.days()
    yield from ((name, old.files[name]) for day, name in logged.items() if day >= first and day not in days)
    for day in days:
        kept = old.files.get(logged.get(day, ""))
        if kept and not _begins_with(log.file(day), kept):
            raise _forked(workspace.settings.operations.remote or "", f"answers of {day}")
        yield large(log.file(day), log.committed_bytes(day))


def _begins_with(path: Path, kept: Kept) -> bool:
    return _hash(path, kept.size, stamp_of(path)) == kept.sha256


@lru_cache(maxsize=4096)
def _hash(path: Path, size: int, stamp: object) -> str:
    """The worker backs up every minute, and the log and the quarantine may hold gigabytes."""
    return digest(path, 0, size)


def _settings_files(workspace: Workspace) -> Iterator[Path]:
    root = workspace.root
    tariffs = [root / model.taxonomy for model in workspace.settings.models.values() if model.taxonomy]
    for path in [*workspace.edited_files(), *tariffs]:
        if path.is_file() and path.is_relative_to(root) and ".." not in path.parts:
            yield path
