"""The public classification sets that the benchmarks share, from ../shared/data beside the checkout."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from douane.components.data.labels import code_path, column_path
from douane.components.families.base import Dataset

DATA = Path(__file__).parents[2] / "shared" / "data"
RESULTS = Path(__file__).parent / "results"
LEVELS = ("level1", "level2", "level3")


@dataclass(frozen=True)
class LabelledSet:
    name: str
    test_name: str
    labels: tuple[str, ...]
    """The label's columns, top level first."""
    hs: bool = False
    text: str = "text"

    @property
    def train_file(self) -> Path:
        return DATA / self.name / "train.csv.gz"

    @property
    def test_file(self) -> Path:
        return DATA / self.name / self.test_name

    def init_arguments(self, file: Path | None = None) -> list[str]:
        """What follows `douane init DIR`, for the training file or another with its columns."""
        taxonomy = ["--taxonomy", "hs"] if self.hs else []
        source = str(file or self.train_file)
        return ["--from", source, "--text", self.text, "--label", ",".join(self.labels), *taxonomy]

    def rows(self, file: Path) -> pl.DataFrame:
        """A file's rows, in order, with the columns of a `Dataset` table."""
        levels = [pl.col(column) for column in self.labels]
        path = code_path(levels[0]) if self.hs else column_path(levels)
        table = pl.read_csv(file, infer_schema=False).drop_nulls([self.text, *self.labels])
        return _with_groups(table.select(text=self.text, path=path, label=path.list.last()))

    def train_rows(self) -> pl.DataFrame:
        return self.rows(self.train_file)

    def test_rows(self) -> pl.DataFrame:
        return self.rows(self.test_file)

    def dataset(self, validation_percent: int = 10) -> Dataset:
        """The training file, with a hashed part of its groups kept back for validation."""
        rows = self.train_rows()
        kept_back = pl.col("group") % 100 < validation_percent
        return Dataset(rows.filter(~kept_back), rows.filter(kept_back), self._descriptions(rows))

    def _descriptions(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.hs:
            return rows.clear()
        from douane.components.data.taxonomy import Taxonomy

        return _with_groups(Taxonomy.load("hs").describe(digits=6).select("text", "path", "label"))


def _with_groups(rows: pl.DataFrame) -> pl.DataFrame:
    """Group the texts that differ only in case, punctuation and model numbers."""
    key = pl.col("text").str.to_lowercase().str.replace_all(r"[a-z]*\d[a-z\d]*|\W", "")
    return rows.with_columns(group=key.hash())


SETS = {
    labelled.name: labelled
    for labelled in (
        LabelledSet("kcs-rulings", "test.csv", ("code",), hs=True),
        LabelledSet("zh-products", "test.csv.gz", LEVELS),
        LabelledSet("mwpd2020", "test.csv.gz", LEVELS),
    )
}
