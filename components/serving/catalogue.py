"""Searching a catalogue for each row of a file: for matches by text, or for similar products by vector."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from ..audit.predictions import PredictionLog
from ..audit.records import Version
from ..data.readings import declaration_ids
from ..data.tables import Table, read_chunks, read_table
from ..data.writing import write_tables
from ..errors import InputError
from ..features import text_index
from ..features.text_index import TextIndex
from ..files import hash_file, hash_value, settle
from ..progress import step
from ..settings import FILES
from ..tasks.match import SAME
from ..workspace import Workspace
from .answers import InputFile, load_model, trial_row
from .model import Model
from .predict import beside, refuse_overwriting
from .vectors import vectors_of

PAIRS_AT_ONCE = 40_000
ROWS_INDEXED_AT_ONCE = 20_000
KEPT_INDEXES = 4


@dataclass(frozen=True)
class Question:
    file: Path
    catalogue: Path
    top: int
    candidates: int
    """How many of the index's rows the champion judges."""
    text: Sequence[str] = ()
    catalogue_text: Sequence[str] = ()
    reviews: Path | None = None


@dataclass
class Tally:
    model: str
    version: int
    out: str
    catalogue_rows: int
    rows: int = 0
    found: int = 0
    """Rows with a match, or with a similar product."""


def search_catalogue(workspace: Workspace, name: str, question: Question, out: Path) -> Tally:
    refuse_overwriting(out, question.file, question.catalogue, question.reviews)
    champion = workspace.history().champion(name)
    model = load_model(workspace, champion)
    finder = (_Matches if model.manifest.inputs.task == "match" else _Neighbours)(
        workspace, champion, model, question
    )
    chunks = read_chunks(question.file, finder.asked, PAIRS_AT_ONCE // max(question.candidates, question.top))
    first = next(chunks)  # A mistyped column is named before the catalogue is indexed.
    catalogue = read_table(question.catalogue, finder.listed)
    finder.index(catalogue)
    tally = Tally(name, champion.version, str(out), len(catalogue))

    def answered() -> Iterator[pl.DataFrame]:
        for table in chain([first], chunks):
            best = finder.find(table)
            tally.rows += len(table)
            tally.found += best.filter(finder.SUCCESS, rank=1).height
            yield _laid_out(table, catalogue, best.with_columns(model_version=champion.version))

    with step(f"Searching for the rows of {question.file.name} with {name} version {champion.version}"):
        write_tables(answered(), out)
    return tally


class _Matches:
    """An index proposes candidates, and the champion judges them."""

    SUCCESS = pl.col("predicted") == SAME

    def __init__(self, workspace: Workspace, champion: Version, model: Model, question: Question) -> None:
        if question.reviews:
            raise InputError("A model of the task match takes no --reviews.")
        self.workspace, self.champion, self.model, self.question = workspace, champion, model, question
        left, right = model.manifest.inputs.text
        self.asked, self.listed = question.text or [left], question.catalogue_text or [right]

    def index(self, catalogue: Table) -> None:
        self.entries = _texts(catalogue, self.listed)
        blocks = (block.to_series() for block in self.entries.to_frame().iter_slices(ROWS_INDEXED_AT_ONCE))
        key = [text_index.VERSION, _hash_of(self.entries.to_frame())]
        self._index = TextIndex(
            _cached(self.workspace, key, catalogue, lambda folder: TextIndex.write(blocks, folder))
        )

    def find(self, table: Table) -> pl.DataFrame:
        model, question, texts = self.model, self.question, _texts(table, self.asked)
        pairs = self._index.nearest(texts, max(question.candidates, question.top))
        sides = pl.DataFrame({"left": texts[pairs["position"]], "right": self.entries[pairs["found"]]})
        rows = sides.select(text=model.task.text([pl.col("left"), pl.col("right")]))
        guess = model.guess(rows)
        classes, probabilities = guess.ranking
        likelihoods = pl.lit(pl.Series(probabilities[classes == model.family.classes.index(SAME)]))
        ranked = pairs.with_columns(likelihood=likelihoods, model_version=self.champion.version)
        ranked = ranked.with_columns(
            rank=pl.col("likelihood").rank("ordinal", descending=True).over("position")
        )
        best = (
            ranked.hstack(model.answer(rows, guess))
            .filter(pl.col("rank") <= question.top)
            .sort("position", "rank")
        )
        ids = declaration_ids(table, self.workspace.settings.data)[best["position"]]
        logged = PredictionLog(self.workspace).record(self.champion.model, best, ids)
        return best.select("position", "found", "rank", "predicted", "confidence", "status", logged)


class _Neighbours:
    """The products whose vectors are nearest, by an exact search."""

    SUCCESS = pl.lit(True)

    def __init__(self, workspace: Workspace, champion: Version, model: Model, question: Question) -> None:
        if question.text or question.catalogue_text:
            raise InputError("--text and --catalogue-text are for a model of the task match.")
        vectors_of(model, trial_row())  # A champion without vectors is refused before any file is read.
        self.workspace, self.champion, self.model, self.top = workspace, champion, model, question.top
        self.file = InputFile(workspace, model.manifest.inputs, question.file, question.reviews)
        self.catalogue = self.file.elsewhere(workspace, question.catalogue)
        self.asked = self.listed = self.file.columns

    def index(self, catalogue: Table) -> None:
        rows = self.catalogue.rows(catalogue)
        paths = [path for source in FILES if source in rows for path in rows[source].drop_nulls()]
        key = [self.champion.model_sha256, _hash_of(rows), [hash_file(Path(path)) for path in paths]]

        def build(folder: Path) -> None:
            np.save(folder / "vectors.npy", vectors_of(self.model, rows))

        vectors = np.load(_cached(self.workspace, key, catalogue, build) / "vectors.npy")
        self._filled = np.flatnonzero(vectors.any(axis=1))
        self._vectors = vectors[self._filled]

    def find(self, table: Table) -> pl.DataFrame:
        from sklearn.neighbors import NearestNeighbors

        vectors = vectors_of(self.model, self.file.rows(table))
        asking, count = np.flatnonzero(vectors.any(axis=1)), min(self.top, len(self._filled))
        distances, found = np.zeros((2, 0), np.intp)
        if len(asking) and count:
            distances, found = (
                NearestNeighbors(algorithm="brute").fit(self._vectors).kneighbors(vectors[asking], count)
            )
        return pl.DataFrame(
            {
                "position": asking.repeat(count).astype(np.uint32),
                "found": self._filled[found.ravel()],
                "rank": np.tile(np.arange(1, count + 1), len(asking)),
                "similarity": (1 - distances.ravel().astype(np.float64) ** 2 / 2).round(4),
            }
        )


def _texts(table: Table, columns: Sequence[str]) -> pl.Series:
    """A row that could not be read is empty: it finds nothing, and is never found."""
    text = pl.concat_str([pl.lit(table.column(name)) for name in columns], separator=" ", ignore_nulls=True)
    return pl.select(pl.when(table.problems.is_null()).then(text).fill_null("").alias("text")).to_series()


def _hash_of(rows: pl.DataFrame) -> str:
    digest = hashlib.sha256()
    for block in rows.iter_slices(ROWS_INDEXED_AT_ONCE):
        digest.update(block.write_ndjson().encode())
    return digest.hexdigest()


def _cached(workspace: Workspace, key: object, catalogue: Table, build: Callable[[Path], None]) -> Path:
    """The last few indexes are kept, each under the hash of what it was built from."""
    folder = workspace.state / "cache" / "catalogues" / hash_value(key)[:32]
    with workspace.alone("catalogue") as drafts:
        if not folder.exists():
            with step(f"Indexing the {len(catalogue):,} rows of {catalogue.name}"):
                (draft := drafts / "index").mkdir()
                build(draft)
                settle(draft, folder)
        folder.touch()
        for old in sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-KEPT_INDEXES]:
            shutil.rmtree(old)
    return folder


def _laid_out(table: Table, catalogue: Table, best: pl.DataFrame) -> pl.DataFrame:
    """A row for which nothing was found keeps one line, with the rest of it empty."""
    everyone = pl.DataFrame({"position": np.arange(len(table), dtype=np.uint32)})
    lines = everyone.join(best, on="position", how="left", maintain_order="left_right")
    entries = catalogue.cells.select(pl.all().gather(lines["found"]).name.prefix("catalogue_"))
    answers = lines.drop("position", "found").with_columns(
        pl.selectors.by_name("status", require_all=False).fill_null("review"),
        catalogue_row=catalogue.row_numbers.gather(lines["found"]),
    )
    return beside(table.cells[lines["position"]], beside(entries, answers))
