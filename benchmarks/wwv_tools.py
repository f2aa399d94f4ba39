"""What the benchmarks of wwv-forest share."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.sets import LEVELS, SETS, LabelledSet
from douane.components.data.labels import SEPARATOR
from douane.components.families.wwv_forest import Settings
from douane.components.families.wwv_forest.growth import Rows
from douane.components.families.wwv_forest.recipe import corpus_of
from douane.components.families.wwv_forest.text import Corpus, TextEncoder
from douane.components.families.wwv_forest.window import PAPER_WINDOW, Scores
from douane.components.features.words import Segmenter

ZH, MWPD = SETS["zh-products"], SETS["mwpd2020"]
MYNTRA = LabelledSet("myntra", "test.csv", ("level3",), text="text_masked")


@dataclass(frozen=True)
class Part:
    """A set, or a random sample of its classes and rows."""

    labelled: LabelledSet
    classes: int | None = None
    rows: int | None = None
    test_rows: int | None = None

    def splits(self, folds: int = 0) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Training and test rows: the set's own files, or `folds` parts of its training file in turn."""
        label = pl.concat_str(self.labelled.labels, separator=SEPARATOR)
        train, test = (
            pl.read_csv(file, infer_schema=False).with_columns(label=label).drop_nulls(LEVELS)
            for file in (self.labelled.train_file, self.labelled.test_file)
        )
        if self.classes:
            chosen = pl.col("label").is_in(
                train["label"].unique().sort().sample(self.classes, seed=0).implode()
            )
            train, test = train.filter(chosen), test.filter(chosen)
        train, test = _sample(train, self.rows), _sample(test, self.test_rows)
        if not folds:
            yield train, test
        for fold in range(folds):
            left_out = pl.col("text").str.to_lowercase().hash() % folds == fold
            yield train.filter(~left_out), train.filter(left_out)


def _sample(rows: pl.DataFrame, count: int | None) -> pl.DataFrame:
    return rows.sample(count, seed=0) if count and count < len(rows) else rows


def corpora(labelled: LabelledSet, folder: Path, *tables: pl.DataFrame) -> list[Corpus]:
    """Tables as words and numbered labels. The first one says which classes there are."""
    classes = tables[0]["label"].unique().sort().to_list()
    segmenter, found = Segmenter(name.rpartition(SEPARATOR)[2] for name in classes), []
    for table in tables:
        table.write_csv(folder / "rows.csv")
        found.append(corpus_of(labelled.rows(folder / "rows.csv"), segmenter, classes))
    return found


def word_features(train: Corpus, test: Corpus) -> tuple[Rows, Rows]:
    """What the family gives its cascade, at the paper's window and without balancing."""
    encoder = TextEncoder.fit(train, PAPER_WINDOW, Settings(), seed=0)
    return Rows(encoder.encode_as_new(train, train), *train[1:]), Rows(
        encoder.encode(test.sentences), *test[1:]
    )


def scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """In percent. All but accuracy are means over classes."""
    found = {"accuracy": (truth == predicted).mean(), **Scores.of(truth, predicted)._asdict()}
    return {name.capitalize(): round(100 * float(value), 1) for name, value in found.items()}


def means(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each model's figures, averaged over the folds."""
    return pl.DataFrame(runs).group_by("Model", maintain_order=True).agg(pl.all().mean().round(1)).to_dicts()
