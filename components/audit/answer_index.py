"""The prediction log as Parquet pieces in the cache, so that each of its lines is parsed once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..files import replacing
from ..workspace import Workspace
from .predictions import PredictionLog

ANSWERS = pl.Schema(dict.fromkeys(["prediction_id", "model", "at", "id", "predicted", "given"], pl.String))
ROWS_A_PIECE = 100_000
PIECE = re.compile(r"(?P<start>\d{15})-(?P<end>\d+)-(?P<block>(?P<day>\d{8})-\w+)\.parquet")
"""A piece is named after the last line that it holds."""


def logged_answers(workspace: Workspace) -> pl.LazyFrame:
    """The whole log. Call it under the `ingest` lock."""
    log, folder = PredictionLog(workspace), workspace.state / "cache" / "answers"
    found, by_day = sorted(folder.glob("*")), defaultdict(list)
    for name in filter(None, (PIECE.fullmatch(path.name) for path in found)):
        by_day[name["day"]].append(name)
    pieces = []
    for day in log.days():
        known = by_day[day] if by_day[day] and _still_holds(log, by_day[day][-1]) else []
        pieces += [folder / name[0] for name in known]
        pieces += _index(log.whole_blocks(day, int(known[-1]["end"]) if known else 0), folder)
    for stale in set(found) - set(pieces):
        stale.unlink()
    return pl.scan_parquet(pieces, glob=False) if pieces else ANSWERS.to_frame(eager=False)


def _still_holds(log: PredictionLog, piece: re.Match[str]) -> bool:
    """A day's file that was restored from a backup may have gone on differently."""
    if log.file(piece["day"]).stat().st_size == int(piece["end"]):
        return True
    return next(log.blocks(piece["day"], int(piece["start"])), {}).get("block") == piece["block"]


def _index(blocks: Iterator[dict[str, Any]], folder: Path) -> Iterator[Path]:
    held, rows = [], 0
    for block in blocks:
        held.append(block)
        if (rows := rows + block["rows"]) >= ROWS_A_PIECE:
            yield _write(held, folder)
            held, rows = [], 0
    if held:
        yield _write(held, folder)


def _write(blocks: Sequence[dict[str, Any]], folder: Path) -> Path:
    columns: dict[str, list[str | None]] = {name: [] for name in ANSWERS}
    for block in blocks:
        answers, count = block["answers"], block["rows"]
        columns["prediction_id"] += (f"{block['block']}-{row}" for row in range(count))
        columns["model"] += [block["model"]] * count
        columns["at"] += [block["at"]] * count
        columns["id"] += answers["declaration_id"]
        columns["predicted"] += answers["predicted"]
        columns["given"] += answers.get("given", [None] * count)
    path = folder / "{start:015}-{end}-{block}.parquet".format_map(blocks[-1])
    with replacing(path) as draft:
        pl.DataFrame(columns, ANSWERS).write_parquet(draft)
    return path
