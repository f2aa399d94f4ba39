"""The rows in force for one model: what all the batches say, once repeats and amendments are settled."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Self

import polars as pl

from ..audit.history import History
from ..audit.records import Edition, Version
from ..files import check_folder
from ..settings import ModelSettings
from ..tasks import TASKS
from ..workspace import Workspace
from . import origins, reviews
from .editions import IS_OPEN, in_effect, tariff_of
from .examples import HASHES, labelled, model_rows
from .readings import input_roles, label_roles, taxonomy_of
from .split import in_holdout
from .stored import scan_batches
from .taxonomy import Taxonomy

SUSPECTS = "suspects.parquet"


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
    def _typed(self) -> pl.LazyFrame:
        roles = dict.fromkeys([*input_roles(self.model), *label_roles(self.model)], pl.String)
        further = {f"answered:{self.name}": pl.List(pl.String), **roles}
        return scan_batches(self.workspace, list(self.history.batches.values()), further)

    @cached_property
    def rows(self) -> pl.DataFrame:
        typed = self._typed.filter(pl.col("review").is_null()).collect()
        rows = model_rows(typed, self.model).with_columns(typed["checked"])
        content = rows.drop("row", "id", "date", "client").hash_rows()
        rows = rows.with_columns(
            typed["batch"], typed["prediction_id"], answered=typed[f"answered:{self.name}"], content=content
        )
        # Within one file, equal rows without ids are so many declarations; in the next file, repeats.
        occurrence = pl.when(pl.col("id").is_null()).then(pl.int_range(pl.len()).over("batch", "content"))
        return (
            rows.with_columns(occurrence=occurrence if rows["id"].has_nulls() else 0)
            .with_columns(
                revision=pl.struct("id", "content", pl.col("occurrence").cast(pl.Int64).fill_null(0)).hash()
            )
            .with_columns(key=pl.when(pl.col("id").is_null()).then("revision").otherwise(pl.col("id").hash()))
            .drop("content", "occurrence")
        )

    @cached_property
    def _firsts(self) -> pl.DataFrame:
        return self.rows.filter(pl.col("revision").is_first_distinct())

    @cached_property
    def _revisions(self) -> pl.DataFrame:
        """A revision is judged as it was first delivered. An answer that came later did not suggest it."""
        first = origins.judged(self._firsts, self.history, self.editions)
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
            blocked.append(self._firsts.filter(pl.col("batch").is_in(whole)))
        for batch, hold in holds.items():
            if hold.suspects_sha256:
                folder = check_folder(self.workspace.screening_folder(self.name, batch), hold.suspects_sha256)
                suspects = pl.read_parquet(folder / SUSPECTS, glob=False)
                blocked.append(self.of([batch]).join(suspects, on="row", how="semi"))
        return pl.concat(blocked).select("revision")

    def _allowed(self, batches: Collection[str]) -> pl.DataFrame:
        """Of a row that one export after another repeats, only the first and the last delivery matter."""
        rows = self.of(batches)
        light = rows.select("key", "revision", "date").with_row_index().sort("key", maintain_order=True)
        differs = (
            pl.col(name).ne_missing(pl.col(name).shift(step))
            for name in ("revision", "date")
            for step in (1, -1)
        )
        rows = rows[light.filter(pl.any_horizontal(differs))["index"].sort()]
        rows = rows.join(self._blocked(), on="revision", how="anti", maintain_order="left")
        return rows.drop("target", "answered").join(self._revisions, on="revision", maintain_order="left")

    def _in_order(self, batches: Collection[str]) -> pl.DataFrame:
        """The revisions that count, each row's latest last."""
        rows = origins.standing(self._allowed(batches))
        if rows["date"].null_count() == rows.height:
            return rows
        # An undated revision is as late as the latest one before it.
        dated = pl.col("date").fill_null(pl.col("date").cum_max().forward_fill().over("key"))
        return rows.sort(dated, maintain_order=True)

    def in_force(self, batches: Collection[str] | None = None) -> pl.DataFrame:
        """`latest`, ready to learn from: with each row's `group`, which costs more than all the rest."""
        return self.task.grouped(self.latest(batches))

    def latest(self, batches: Collection[str] | None = None, echoes_too: bool = False) -> pl.DataFrame:
        """The latest revision of each row in some batches, by default the snapshot's."""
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
        return self.latest(None if self.editions else [], echoes_too=True).filter(IS_OPEN)

    def trained(self, cutoff: float) -> pl.DataFrame:
        """The rows in force that lie on the training side of a cut-off."""
        return self.in_force().filter(~in_holdout(cutoff))

    def new_in(self, batches: Collection[str]) -> pl.DataFrame:
        """The rows that some batches add to the snapshot, each under the first batch that has it."""
        known = self.of(snapshot := self.history.snapshot(self.name)).select("revision").unique()
        rows = origins.touched(self._allowed(batches)).join(
            known, on="revision", how="anti", maintain_order="left"
        )
        rows = rows.unique("revision", keep="first", maintain_order=True)
        return self.task.grouped(self._ready(rows, [*snapshot, *batches]))

    def reviews_in(self, batches: Collection[str]) -> pl.DataFrame:
        """The second table's rows that these batches were the first to deliver."""
        return self._reviews.filter(pl.col("batch").is_in(list(batches)))

    @cached_property
    def _reviews(self) -> pl.DataFrame:
        rows = self._typed.select("batch", "row", "id", "review", "stars").drop_nulls("review").collect()
        return rows.unique(["id", "review", "stars"], keep="first", maintain_order=True)

    def _ready(self, rows: pl.DataFrame, batches: Collection[str]) -> pl.DataFrame:
        rows = rows.filter(~pl.col("cancelled"))
        if self.model.reviews:
            others = reviews.by_product(self.reviews_in(batches))
            rows = rows.with_columns(reviews.joined(reviews.from_cells(rows["remarks"]), rows["id"], others))
        stored = pl.lit(f"{self.workspace.batch_folder('')}/") + pl.col("batch").cast(pl.String) + "/photos/"
        return labelled(rows, self.model, self.taxonomy).with_columns(
            (stored + pl.col(HASHES[source])).alias(source) for source in self.model.files
        )
