"""The prediction log: a file for each day (UTC), and in it a line of JSON for each block of answers.

A line counts once its newline is written. It holds ids and answers, and never a declaration's text.
"""

import errno
import json
import mmap
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from ..errors import DouaneError
from ..files import sync
from ..locks import lock
from ..workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

FORMAT = 1
KEPT = ["predicted", "confidence", "status", "predicted_2", "predicted_3", "sure_of"]
ROWS_A_BLOCK = 20_000
RESERVE_BYTES = 8 * 2**20
"""Set aside for when the disk is full."""
SLACK_BYTES = 2**16
PREDICTION_ID = re.compile(r"(?P<block>(?P<day>\d{8})-[0-9a-f]{16})-(?P<row>\d{1,9})")
ANSWERS = b', "answers": '


class PredictionLog:
    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.root / "predictions"
        self._reserve = self.folder / ".reserve"
        self._synced_day = ""

    def file(self, day: str) -> Path:
        return self.folder / f"{day}.jsonl"

    def days(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"{'[0-9]' * 8}.jsonl"))

    def record(
        self,
        model: str,
        answers: "pl.DataFrame",
        declaration_ids: "pl.Series",
        given: "pl.Series | None" = None,
    ) -> "pl.Series":
        """Log one version's answers. Returns the `prediction_id` of each, once all are on disk.

        `given` are the labels that the rows already had.
        """
        import polars as pl

        now = datetime.now(UTC)
        day, ids = f"{now:%Y%m%d}", pl.Series("prediction_id", dtype=pl.String)
        if answers.is_empty():
            return ids
        kept = pl.DataFrame([declaration_ids.alias("declaration_id"), *map(answers.get_column, KEPT)])
        further = {"settled_by": answers.get_column("settled_by", default=None), "given": given}
        kept = kept.hstack(
            [cells.alias(name) for name, cells in further.items() if cells is not None and cells.count()]
        )
        for rows in kept.iter_slices(ROWS_A_BLOCK):
            block = f"{day}-{secrets.token_hex(8)}"
            header = {
                "format": FORMAT,
                "block": block,
                "at": now.isoformat(timespec="milliseconds"),
                "model": model,
                "version": answers["model_version"][0],
                "rows": rows.height,
            }
            columns = to_json(rows.to_dict(as_series=False))
            self._append(day, json.dumps(header).encode()[:-1] + ANSWERS + columns + b"}\n")
            ids.append(pl.Series([f"{block}-{row}" for row in range(rows.height)]))
        # Outside the lock, so that writers share the wait for the disk.
        sync(self.file(day))
        if day != self._synced_day:
            sync(self.folder)
            sync(self.folder.parent)
            self.keep_reserve()
            self._synced_day = day
        return ids

    def _turn(self) -> AbstractContextManager[None]:
        return lock(self._reserve)

    def _append(self, day: str, line: bytes) -> None:
        with self._turn():
            while True:
                try:
                    with self.file(day).open("a+b") as file:
                        if (end := _committed(file.fileno())) < file.tell():
                            file.truncate(end)
                        file.write(line)
                    return
                except OSError as error:
                    left = self._reserve.stat().st_size
                    if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not left:
                        raise
                    # Little by little, or whatever filled the disk would take the rest.
                    os.truncate(self._reserve, max(left - len(line) - SLACK_BYTES, 0))

    def keep_reserve(self) -> None:
        """Fill the reserve, as far as the disk has room. Zeros would take none on a disk that compresses."""
        with suppress(OSError), self._turn(), self._reserve.open("ab") as reserve:
            reserve.write(os.urandom(max(RESERVE_BYTES - reserve.tell(), 0)))

    def committed_bytes(self, day: str) -> int:
        """How much of a day's file is on disk for good."""
        with self._turn(), self.file(day).open("rb") as file:
            end = _committed(file.fileno())
        sync(self.file(day))
        return end

    def _lines(self, day: str, start: int = 0) -> Iterator[tuple[int, bytes]]:
        """Each whole line, after its place in the file."""
        with suppress(FileNotFoundError), self.file(day).open("rb", buffering=2**20) as file:
            file.seek(start)
            for line in file:
                if line.endswith(b"\n"):
                    yield start, line
                start += len(line)

    def blocks(self, day: str, start: int = 0) -> Iterator[dict[str, Any]]:
        """The `block`, `at`, `model`, `version` and `rows` of each line, without reading its answers."""
        for _, line in self._lines(day, start):
            # A power cut can leave rubbish where answers were never confirmed.
            with suppress(ValueError):
                yield _parsed(line[: line.index(ANSWERS)] + b"}")

    def _blocks_with(self, day: str, value: str, since: int = 0) -> Iterator[dict[str, Any]]:
        spelled = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        for start, line in self._lines(day, since):
            if spelled in line:
                with suppress(ValueError):
                    yield _parsed(line) | {"day": day, "start": start, "end": start + len(line)}

    def whole_blocks(self, day: str, since: int = 0) -> Iterator[dict[str, Any]]:
        return self._blocks_with(day, "answers", since)

    def find(self, prediction_id: str) -> dict[str, Any] | None:
        if not (parts := PREDICTION_ID.fullmatch(prediction_id)):
            return None
        for block in self._blocks_with(parts["day"], parts["block"]):
            if block["block"] == parts["block"] and int(parts["row"]) < block["rows"]:
                return _answer(block, int(parts["row"]))
        return None

    def about(self, declaration_id: str) -> list[dict[str, Any]]:
        """Every answer that a declaration was given, oldest first. This reads the whole log."""
        return [
            _answer(block, row)
            for day in self.days()
            for block in self._blocks_with(day, declaration_id)
            for row, declared in enumerate(block["answers"]["declaration_id"])
            if declared == declaration_id
        ]

    def given_by(self, versions: set[tuple[str, int]]) -> Iterator[list[dict[str, Any]]]:
        """The answers of some versions, a block at a time."""
        for day in self.days():
            for block in self.whole_blocks(day):
                if (block["model"], block["version"]) in versions:
                    yield [_answer(block, row) for row in range(block["rows"])]


def _parsed(line: bytes) -> dict[str, Any]:
    block: dict[str, Any] = json.loads(line)
    if block["format"] > FORMAT:
        raise DouaneError(f"The prediction log has format {block['format']}. Upgrade douane to read it.")
    return block


def _committed(descriptor: int) -> int:
    """Where the last whole line ends. What follows is a write that was killed, or that found no room."""
    size = os.fstat(descriptor).st_size
    if not size or os.pread(descriptor, 1, size - 1) == b"\n":
        return size
    with mmap.mmap(descriptor, size, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"\n") + 1


def _answer(block: dict[str, Any], row: int) -> dict[str, Any]:
    return {
        "prediction_id": f"{block['block']}-{row}",
        **{name: block[name] for name in ("at", "model", "version")},
        **{name: values[row] for name, values in block["answers"].items()},
        "log": {"day": block["day"], "start": block["start"]},
    }
