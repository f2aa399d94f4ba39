"""The ledger: an append-only file of signed, hash-chained entries, one canonical JSON object a line.

An entry is committed once its line, newline included, is on disk. Nothing else in a workspace commits.
"""

import hashlib
import io
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ..errors import DouaneError, IntegrityError
from ..files import canonical, sync, write_durably
from ..locks import lock
from .records import AnyRecord, Key

FORMAT = 1
GENESIS = "0" * 64


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    format: int
    number: int
    """Counted from 1."""
    at: datetime
    previous: str
    record: AnyRecord
    hash: str
    """The SHA-256 of the entry's canonical JSON without `hash` and `signature`."""
    signature: str
    """Ed25519, over the 32 bytes of `hash`."""


def _digest(fields: dict[str, object]) -> str:
    signed = {name: value for name, value in fields.items() if name not in ("hash", "signature")}
    return hashlib.sha256(canonical(signed)).hexdigest()


def _parse(line: bytes, number: int, previous: str) -> Entry:
    damaged = f"Entry {number} of the ledger %s. Restore ledger.jsonl from git or from a backup."
    try:
        fields = json.loads(line)
        if fields["format"] > FORMAT:
            raise DouaneError(f"The ledger has format {fields['format']}. Upgrade douane to read it.")
        entry, digest = Entry.model_validate(fields), _digest(fields)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise IntegrityError(damaged % "cannot be read") from error
    if entry.hash != digest:
        raise IntegrityError(damaged % "has been edited")
    if (entry.number, entry.previous) != (number, previous):
        raise IntegrityError(damaged % "does not follow the one before: one was dropped, moved or rewritten")
    return entry


def follow(content: bytes, last: Entry | None = None) -> Iterator[Entry]:
    """The committed entries after `last`, with their chain checked. Signatures are not."""
    for line in io.BytesIO(content):
        # What follows the last newline is an append that never finished.
        if line.endswith(b"\n"):
            last = _parse(line, last.number + 1, last.hash) if last else _parse(line, 1, GENESIS)
            yield last


def parse(content: bytes, earlier: Sequence[Entry] = ()) -> list[Entry]:
    return [*earlier, *follow(content, earlier[-1] if earlier else None)]


def public_keys(entries: Sequence[Entry]) -> list[str]:
    """Oldest first. The last signs now."""
    return list(dict.fromkeys(entry.record.public_key for entry in entries if isinstance(entry.record, Key)))


class Ledger:
    def __init__(self, path: Path, state: Path) -> None:
        self.path = path
        self.keys = state / "keys"
        self.head = state / "head"
        """The last entry's number and hash, kept apart so that a cut-off tail shows."""
        self._lock = state / "locks" / "ledger"
        self._known: tuple[bytes, list[Entry]] = b"", []

    def read(self) -> list[Entry]:
        # The head is written after the entry, so it must be read before.
        head = self.head.read_text().split() if self.head.exists() else None
        content = self.path.read_bytes() if self.path.exists() else b""
        known, entries = self._known
        if not content.startswith(known):
            known, entries = b"", []
        entries = parse(content[len(known) :], entries)
        if head and [entry.hash for entry in entries[int(head[0]) - 1 : int(head[0])]] != [head[1]]:
            raise IntegrityError(
                f"The ledger has been cut off or replaced: it no longer holds entry {head[0]} as it was "
                "written. Restore ledger.jsonl from git or from a backup."
            )
        self._known = content[: content.rfind(b"\n") + 1], entries
        return entries

    @contextmanager
    def writing(self) -> Iterator[Callable[[AnyRecord], None]]:
        """Take the brief lock, and yield the function that appends. What is read inside stays true."""
        with lock(self._lock):
            yield self._append

    def append(self, record: AnyRecord) -> None:
        with self.writing() as append:
            append(record)

    def rotate_key(self) -> Path:
        """Hand over to a new key, and destroy the old one's file. Returns the new one's."""
        from .keys import key_file, new_key, public_key

        with self.writing() as append:
            retired = public_keys(self.read())
            record = Key(public_key=public_key(new_key(self.keys)))
            # The old key signs the first and the new key the second: anyone could name a public key.
            append(record)
            append(record)
            for public in retired:
                key_file(self.keys, public).unlink(missing_ok=True)
        return key_file(self.keys, record.public_key)

    def _append(self, record: AnyRecord) -> None:
        from .keys import public_key, signing_key

        entries = self.read()
        key = signing_key(self.keys, public_keys(entries)[-1] if entries else None)
        number, previous = len(entries), entries[-1].hash if entries else GENESIS
        lines = b""
        for new in [record] if entries else [Key(public_key=public_key(key)), record]:
            number += 1
            fields: dict[str, object] = {
                "format": FORMAT,
                "number": number,
                "at": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "previous": previous,
                "record": new.model_dump(mode="json"),
            }
            previous = _digest(fields)
            signature = key.sign(bytes.fromhex(previous)).hex()
            lines += canonical({**fields, "hash": previous, "signature": signature}) + b"\n"
        with self.path.open("ab") as file:
            file.truncate(len(self._known[0]))
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
        sync(self.path.parent)
        # The entry is committed. A head that lags, on a full disk say, only catches up later.
        with suppress(OSError):
            write_durably(self.head, f"{number} {previous}\n".encode())
