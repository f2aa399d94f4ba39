"""The rows in force for one model: what all the batches say, once repeats and amendments are settled."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl

from ..audit.history import History
from ..audit.records import Batch, Edition, Version
from ..files import check_folder
from ..settings import ModelSettings
from ..tasks import TASKS
from ..workspace import Workspace
from . import origins, reviews
from .batches import typed_rows
from .editions import in_effect, tariff_of
from .examples import HASHES, IS_OPEN, labelled, model_rows
from .readings import taxonomy_of
from .split import in_holdout
from .taxonomy import Taxonomy

SUSPECTS = "suspects.parquet"
SUGGESTED = pl.Schema({"checked": pl.Boolean(), "prediction_id": pl.String(), "answered": pl.List(pl.String)})
REVIEW_ROWS = {"row": pl.Int64, "id": pl.String, "review": pl.String, "stars": pl.Float64}


class Deliveries:
    """Every row that any batch delivered, as of one moment in the ledger.

    A row's `key` is its id, or without one its content. Its `revision` is its key with its content, and is
    the same in every cumulative export that repeats it. Both are hashes that last only for this process.
    """

    def __init__(
        self,
        workspace: Workspace,
        history: History,
        name: str,
        model: ModelSettings,
        edition: int | None = None,
    ) -> None:
        """`edition` counts the tariff's editions to apply: by default, those that have taken effect."""
        self.workspace, self.history, self.name, self.model = workspace, history, name, model
        self.task, self._first_tariff = TASKS[model.task], taxonomy_of(workspace, model)
        self.edition = len(in_effect(history.models[name].editions)) if edition is None else edition

    @property
    def editions(self) -> list[Edition]:
        return self.history.models[self.name].editions[: self.edition]

    @cached_property
    def taxonomy(self) -> Taxonomy | None:
        return tariff_of(self.workspace.root, self.editions[-1]) if self.editions else self._first_tariff

    @classmethod
    def behind(cls, workspace: Workspace, history: History, version: Version) -> Self:
        """As the run that trained a version saw them."""
        settings = ModelSettings.model_validate(version.settings)
        if settings.taxonomy not in (None, "hs"):
            # The tariff file may have changed since, so each version keeps a copy.
            evidence = workspace.version_folder(version.model, version.version) / "evidence"
            copy = evidence / "taxonomy" / Path(settings.taxonomy).name
            settings = settings.model_copy(update={"taxonomy": str(copy)})
        return cls(workspace, history.seen_by(version), version.model, settings, version.edition)

    @cached_property
    def rows(self) -> pl.DataFrame:
        batches = pl.Enum(list(self.history.batches))
        rows = pl.concat(
            self._read(batch).with_columns(batch=pl.lit(name, batches))
            for name, batch in self.history.batches.items()
        )
        # Within one file, equal rows without ids are so many declarations; in the next file, repeats.
        occurrence = pl.when(pl.col("id").is_null()).then(pl.int_range(pl.len()).over("batch", "content"))
        return (
            rows.with_columns(
                content=pl.struct(
                    pl.exclude("row", "id", "date", "client", "batch", "answered", "prediction_id")
                ).hash()
            )
            .with_columns(occurrence=occurrence)
            .with_columns(revision=pl.struct("id", "content", "occurrence").hash())
            .with_columns(key=pl.when(pl.col("id").is_null()).then("revision").otherwise(pl.col("id").hash()))
            .drop("content", "occurrence")
        )

    def _read(self, batch: Batch) -> pl.DataFrame:
        typed = typed_rows(self.workspace, batch)
        rows = model_rows(typed, self.model)
        stored = {"checked": "checked", "prediction_id": "prediction_id", "answered": f"answered:{self.name}"}
        return rows.with_columns(
            (typed[column] if column in typed else pl.lit(None, SUGGESTED[name])).alias(name)
            for name, column in stored.items()
        )

    @cached_property
    def _revisions(self) -> pl.DataFrame:
        """A revision is judged as it was first delivered. An answer that came later did not suggest it."""
        first = origins.judged(self.rows.unique("revision", keep="first"), self.history, self.editions)
        return first.select("revision", "target", "origin", first=origins.arrival)

    def of(self, batches: Collection[str]) -> pl.DataFrame:
        return self.rows.filter(pl.col("batch").is_in(list(batches)))

    def _blocked(self) -> pl.DataFrame:
        """The revisions that are kept out, whichever batch repeats them."""
        holds = self.history.models[self.name].holds
        whole = [
            *self.history.withdrawn,
            *(batch for batch, hold in holds.items() if not hold.suspects_sha256),
        ]
        blocked = [self.rows.clear()]
        if whole:
            blocked.append(self.rows.unique("revision", keep="first").filter(pl.col("batch").is_in(whole)))
        for batch, hold in holds.items():
            if hold.suspects_sha256:
                folder = check_folder(self.workspace.screening_folder(self.name, batch), hold.suspects_sha256)
                suspects = pl.read_parquet(folder / SUSPECTS, glob=False)
                blocked.append(self.of([batch]).join(suspects, on="row", how="semi"))
        return pl.concat(blocked).select("revision")

    def _allowed(self, batches: Collection[str]) -> pl.DataFrame:
        rows = self.of(batches).join(self._blocked(), on="revision", how="anti", maintain_order="left")
        return rows.drop("target", "answered").join(self._revisions, on="revision", maintain_order="left")

    def _in_order(self, batches: Collection[str]) -> pl.DataFrame:
        """The revisions that count, each row's latest last."""
        rows = origins.standing(self._allowed(batches))
        if rows["date"].null_count() == rows.height:
            return rows
        # An undated revision is as late as the latest one before it.
        dated = pl.col("date").fill_null(pl.col("date").cum_max().forward_fill().over("key"))
        return rows.sort(dated, maintain_order=True)

    def in_force(self, batches: Collection[str] | None = None, echoes_too: bool = False) -> pl.DataFrame:
        """The latest revision of each row in some batches, by default the snapshot's. Ready to learn from."""
        batches = self.history.snapshot(self.name) if batches is None else batches
        latest = self._in_order(batches).unique("key", keep="last", maintain_order=True)
        rows = self._ready(latest.filter((origins.origin != origins.ECHO) | echoes_too), batches)
        return origins.without_resolved(rows) if self.editions else rows

    def corrections(self) -> pl.DataFrame:
        """The rows in force that a person has confirmed or amended."""
        batches = self.history.snapshot(self.name)
        return self._ready(origins.corrections(self._in_order(batches)), batches)

    def undecided(self) -> pl.DataFrame:
        """The rows in force, echoes too, under a code that an edition has split or retired."""
        return self.in_force(None if self.editions else [], echoes_too=True).filter(IS_OPEN)

    def trained(self, cutoff: float) -> pl.DataFrame:
        """The rows in force that lie on the training side of a cut-off."""
        return self.in_force().filter(~in_holdout(cutoff))

    def new_in(self, batches: Collection[str]) -> pl.DataFrame:
        """The rows that some batches add to the snapshot, each under the first batch that has it."""
        known = self.of(snapshot := self.history.snapshot(self.name))
        rows = origins.touched(self._allowed(batches)).join(
            known, on="revision", how="anti", maintain_order="left"
        )
        return self._ready(rows.unique("revision", keep="first", maintain_order=True), [*snapshot, *batches])

    def reviews_in(self, batches: Collection[str]) -> pl.DataFrame:
        """The second table's rows that these batches were the first to deliver."""
        return self._reviews.filter(pl.col("batch").is_in(list(batches)))

    @cached_property
    def _reviews(self) -> pl.DataFrame:
        batches = self.history.batches
        tables = {name: typed_rows(self.workspace, batch) for name, batch in batches.items()}
        parts = [
            typed.select(*REVIEW_ROWS, batch=pl.lit(name))
            for name, typed in tables.items()
            if "review" in typed
        ]
        rows = pl.concat([pl.Schema({**REVIEW_ROWS, "batch": pl.String}).to_frame(), *parts])
        rows = rows.unique(["id", "review", "stars"], keep="first", maintain_order=True)
        return rows.with_columns(pl.col("batch").cast(pl.Enum(list(batches))))

    def _ready(self, rows: pl.DataFrame, batches: Collection[str]) -> pl.DataFrame:
        rows = rows.filter(~pl.col("cancelled"))
        if self.model.reviews:
            others = reviews.by_product(self.reviews_in(batches))
            rows = rows.with_columns(reviews.joined(reviews.from_cells(rows["remarks"]), rows["id"], others))
        stored = pl.lit(f"{self.workspace.batch_folder('')}/") + pl.col("batch").cast(pl.String) + "/photos/"
        return labelled(rows, self.model, self.taxonomy).with_columns(
            (stored + pl.col(HASHES[source])).alias(source) for source in self.model.files
        )
