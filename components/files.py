"""Hashing and durable writing of files."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import IntegrityError


def canonical(value: object) -> bytes:
    """The one JSON spelling of a value, fit for hashing and signing."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def hash_value(value: object) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_folder(folder: Path) -> str:
    """One SHA-256 over the names and bytes of every file below a folder."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return hash_value({path.relative_to(folder).as_posix(): hash_file(path) for path in files})


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_durably(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def settle(draft: Path, folder: Path) -> None:
    """Move a finished folder into place, durably, over anything that an uncommitted attempt left there."""
    for path in [*draft.rglob("*"), draft]:
        sync(path)
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(folder)
    sync(folder.parent)
    sync(folder.parent.parent)


def check_folder(folder: Path, sha256: str) -> Path:
    """Return a stored folder, if it is still what the ledger recorded."""
    if hash_folder(folder) != sha256:
        raise IntegrityError(
            f"{folder} is missing or has been changed: its SHA-256 is not the one in the ledger. "
            "Restore it with `dvc checkout --force` in the workspace, or from a backup."
        )
    return folder
