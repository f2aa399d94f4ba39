"""A model's rows in force, parted into training, validation and holdout rows."""

import hashlib

import polars as pl

from ..errors import InputError
from ..families import Dataset
from ..files import hash_value
from ..settings import SOURCES
from . import split
from .origins import FILED, can_score, origin
from .rows import Deliveries

# How it is searched, judged and timed does not change what there is to learn.
NOT_LEARNED = {"families", "gate", "retrain", "trials", "warm_start"}


class Partition:
    """No row that any version trained on, and no twin of one, is in `holdout`.

    Training takes only texts that hash above the cut-off, and the cut-off never rises. That leaves one way
    across: a correction to the text of a row that was trained on. Such a row sits out.
    """

    def __init__(self, deliveries: Deliveries) -> None:
        self.deliveries = deliveries
        self._versions = list(deliveries.history.models[deliveries.name].versions.values())
        # One order, however the rows arrived, so that the same rows give the same model.
        rows = deliveries.in_force()
        self.rows = rows.sort("group", "text", "target", "photo", *_further_inputs(rows), "origin")
        self._share = split.share_for(self.rows["group"].n_unique())
        self.cutoff = min([self._share, *(version.cutoff for version in self._versions)])
        self.training = self.rows.filter(~split.in_holdout(self.cutoff))
        self.holdout = self._never_trained(
            self.rows.filter(split.in_holdout(self.cutoff), can_score)
        ).drop_nulls("label")

    def _never_trained(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._versions:
            return rows
        seen = self.deliveries.of(self.deliveries.history.seen_by(self._versions[-1]).batches)
        earlier = seen.join(rows, on="key", how="semi").filter(~pl.col("cancelled")).unique("revision")
        trained = self.deliveries.task.grouped(earlier).filter(~split.in_holdout(self.cutoff))
        return rows.join(trained, on="key", how="anti", maintain_order="left")

    def fingerprint(self) -> str:
        rows = hashlib.sha256()
        for part in self.rows.select("text", "photo", "target", *_further_inputs(self.rows)).iter_slices(
            100_000
        ):
            rows.update(part.write_csv(include_header=False, quote_style="always").encode())
        # A confirmation is news, even where it changes no label.
        rows.update(
            self.rows.with_row_index()
            .filter(origin != FILED)
            .select("index", "origin")
            .write_csv(include_header=False)
            .encode()
        )
        model, taxonomy = self.deliveries.model, self.deliveries.taxonomy
        settings = model.model_dump(mode="json", exclude=NOT_LEARNED, exclude_defaults=True)
        return hash_value([rows.hexdigest(), settings, taxonomy and taxonomy.digest, split.VERSION])

    def dataset(self) -> Dataset:
        aside = split.in_validation(self._share) & pl.col("label").is_not_null() & can_score
        dataset = as_dataset(self.training.filter(~aside), self.training.filter(aside), self._descriptions())
        if dataset.train["label"].drop_nulls().n_unique() < 2:
            raise InputError(
                f"{self.deliveries.name} has too little to learn from: "
                f"its {self.training.height:,} training rows hold fewer than two complete labels. "
                "Ingest more rows, or check `label` and `digits` in douane.toml."
            )
        return dataset

    def _descriptions(self) -> pl.DataFrame | None:
        if self.deliveries.taxonomy is None:
            return None
        wording = self.deliveries.taxonomy.describe(self.deliveries.model.digits)
        return wording.with_columns(split.groups(wording["text"])).filter(~split.in_holdout(self.cutoff))


def _further_inputs(rows: pl.DataFrame) -> list[pl.Expr]:
    """The video and the reviews, as text, where the model takes them."""
    spelled = {"clip": pl.col("clip"), "reviews": pl.struct("reviews").struct.json_encode()}
    return [column for name, column in spelled.items() if name in rows]


def as_dataset(
    train: pl.DataFrame, validation: pl.DataFrame, descriptions: pl.DataFrame | None = None
) -> Dataset:
    """Keep only what a family may see."""
    columns = [name for name in ("text", *SOURCES, "path", "label", "group") if name in train.columns]
    wording = pl.concat([train.clear(), *([] if descriptions is None else [descriptions])], how="diagonal")
    return Dataset(train.select(columns), validation.select(columns), wording.select(columns))
