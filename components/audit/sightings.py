"""From a row to the files that delivered it, and to the versions that learned from it."""

from collections import defaultdict
from collections.abc import Collection
from copy import copy
from typing import Any

import polars as pl

from ..data.rows import Deliveries
from ..data.split import in_holdout
from ..data.stored import scan_batches, typed_rows
from ..errors import InputError
from ..files import canonical
from ..workspace import Workspace
from .history import History, ModelHistory
from .records import Version

PLACES = pl.Schema({"batch": pl.String, "row": pl.Int64})
"""A place is one row of one delivered file."""


def places_of(workspace: Workspace, history: History, cells: dict[str, str | None]) -> pl.DataFrame:
    """The accepted rows whose typed columns have these values."""
    if not history.batches:
        return PLACES.to_frame()
    rows = scan_batches(workspace, list(history.batches.values()), dict.fromkeys(cells, pl.String))
    found = rows.filter(pl.selectors.by_name(name).eq_missing(value) for name, value in cells.items())
    return found.select(pl.col("batch").cast(pl.String), "row").collect()


def parse_place(history: History, place: str) -> tuple[str, int]:
    name, _, row = place.rpartition(":")
    if not name or not row.isdecimal() or len(row) > 9:
        raise InputError(f"{place!r} names no row. Write BATCH:ROW, such as march.csv:17.")
    return history.find_batch(name).batch, int(row)


def identity(workspace: Workspace, history: History, batch: str, row: int) -> dict[str, str | None]:
    """What makes a row the same one in another file: its id, or without one its inputs."""
    for typed in typed_rows(workspace, history.batches[batch]).filter(row=row).iter_rows(named=True):
        inputs = {
            role: value
            for role, value in typed.items()
            if role.startswith(("text:", "image:", "video:", "reviews:"))
        }
        return {"id": typed["id"]} if typed["id"] else inputs
    raise InputError(
        f"No version learned from row {row} of {history.batches[batch].file}: the file has no such row, or "
        "it was set aside or erased. Rows are numbered as a spreadsheet shows them."
    )


def uses(workspace: Workspace, history: History, places: pl.DataFrame) -> list[dict[str, Any]]:
    """The versions that met some rows, and `how`: `trained`, `holdout`, or `inherited` from a parent.

    `places` must hold every delivery of those rows, since the latest revision wins.
    """
    follower, found = _Follower(workspace, places), []
    learned: set[tuple[str, int | None]] = set()
    for version, past in history.moments(history.versions if places.height else []):
        met = follower.met_by(version, past)
        trained = any(row["how"] == "trained" for row in met)
        if not trained and (version.model, version.parent) in learned:
            met = [*met, {"how": "inherited", "batch": None, "row": None}]
        if any(row["how"] != "holdout" for row in met):
            learned.add((version.model, version.version))
        found += [{"model": version.model, "version": version.version, **row} for row in met]
    return found


class _Follower:
    """Applies the rules of training to a few rows alone, and again only when their lot may have changed."""

    def __init__(self, workspace: Workspace, places: pl.DataFrame) -> None:
        self.workspace = workspace
        self.rows = dict(places.group_by("batch").agg("row").iter_rows())
        self._read: dict[tuple[bytes, str, str], pl.DataFrame] = {}
        self._met: dict[object, list[dict[str, Any]]] = {}

    def met_by(self, version: Version, past: History) -> list[dict[str, Any]]:
        past = _narrowed(past, version.model, self.rows)
        if not (snapshot := past.snapshot(version.model)):
            return []
        circumstances = (
            canonical(version.settings),
            version.cutoff,
            version.edition,
            tuple(snapshot),
            tuple(batch.reading_sha256 for batch in past.batches.values()),
            tuple(past.models[version.model].holds.items()),
            tuple(past.withdrawn),
        )
        if circumstances not in self._met:
            deliveries = self._deliveries(version, past)
            parts = [self._rows_of(version, past, batch) for batch in past.batches]
            deliveries.rows = pl.concat(parts).with_columns(pl.col("batch").cast(pl.Enum(list(past.batches))))
            side = pl.when(in_holdout(version.cutoff)).then(pl.lit("holdout")).otherwise(pl.lit("trained"))
            self._met[circumstances] = (
                deliveries.in_force().select(side.alias("how"), "batch", "row").to_dicts()
            )
        return self._met[circumstances]

    def _deliveries(self, version: Version, past: History) -> Deliveries:
        deliveries = Deliveries.behind(self.workspace, History([]), version)
        deliveries.history = past
        return deliveries

    def _rows_of(self, version: Version, past: History, batch: str) -> pl.DataFrame:
        key = canonical(version.settings), batch, past.batches[batch].reading_sha256
        if key not in self._read:
            rows = self._deliveries(version, _narrowed(past, version.model, {batch})).rows
            ours = rows.filter(pl.col("row").is_in(self.rows[batch]))
            self._read[key] = ours.with_columns(pl.col("batch").cast(pl.String))
        return self._read[key]


def _narrowed(history: History, model: str, batches: Collection[str]) -> History:
    """As if only these batches had been delivered."""
    narrow, state = copy(history), copy(history.models[model])
    narrow.batches = {name: batch for name, batch in history.batches.items() if name in batches}
    narrow.withdrawn = {name: record for name, record in history.withdrawn.items() if name in batches}
    state.holds = {name: hold for name, hold in state.holds.items() if name in batches}
    narrow.models = defaultdict(ModelHistory, {model: state})
    return narrow


def learned_rows(workspace: Workspace, history: History, version: Version) -> pl.DataFrame:
    """Where each row that a version trained on, or was judged on, was delivered. Without its text."""
    from ..data.partition import Partition

    partition = Partition(Deliveries.behind(workspace, history, version))
    files = {name: batch.file for name, batch in history.batches.items()}
    sides = [partition.training.with_columns(how=pl.lit("trained"))]
    sides.append(partition.holdout.with_columns(how=pl.lit("holdout")))
    batch = pl.col("batch").cast(pl.String)
    rows = pl.concat(sides)
    if partition.deliveries.model.reviews:
        reviews = partition.deliveries.reviews_in(history.snapshot_of(version))
        rows = pl.concat([rows, reviews.join(rows.select("id", "how"), on="id")], how="diagonal")
    return rows.sort("batch", "row").select(
        batch, batch.replace_strict(files).alias("file"), "row", "id", "how", "origin", label="target"
    )
