"""Searching a catalogue: an index proposes candidates, and the champion of a `match` model judges them."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from ..audit.predictions import PredictionLog
from ..data.readings import declaration_ids
from ..data.tables import Table, read_chunks, read_table
from ..data.writing import write_tables
from ..errors import InputError
from ..features import text_index
from ..features.text_index import TextIndex
from ..files import hash_file, hash_value, settle
from ..progress import step
from ..tasks.match import SAME
from ..workspace import Workspace
from .answers import Answerer, load_model
from .predict import beside, refuse_overwriting

PAIRS_AT_ONCE = 40_000
ROWS_INDEXED_AT_ONCE = 50_000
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


@dataclass
class Tally:
    model: str
    version: int
    out: str
    catalogue_rows: int
    rows: int = 0
    matched: int = 0
    """Rows whose first candidate is a match."""


def search_catalogue(workspace: Workspace, name: str, question: Question, out: Path) -> Tally:
    refuse_overwriting(out, question.file, question.catalogue)
    champion = workspace.history().champion(name)
    answerer = Answerer(load_model(workspace, champion), champion.version)
    inputs = answerer.model.manifest.inputs
    if inputs.task != "match":
        raise InputError(f"A search needs a model of the task match, and {name} has the task {inputs.task}.")
    asked, listed = question.text or inputs.text[:1], question.catalogue_text or inputs.text[1:]
    candidates = max(question.candidates, question.top)
    chunks = read_chunks(question.file, asked, rows=PAIRS_AT_ONCE // candidates)
    first = next(chunks)  # A mistyped column is named before the catalogue is indexed.
    sha256 = hash_file(question.catalogue) if question.catalogue.is_file() else ""
    catalogue = read_table(question.catalogue, listed)
    entries = _texts(catalogue, listed)
    index = _index_of(workspace, entries, [sha256, list(listed)], question.catalogue.name)
    tally, log = Tally(name, champion.version, str(out), len(catalogue)), PredictionLog(workspace)

    def answered() -> Iterator[pl.DataFrame]:
        for table in chain([first], chunks):
            texts = _texts(table, asked)
            pairs = index.nearest(texts, candidates)
            best = _best(answerer, pairs, texts, entries, question.top)
            ids = declaration_ids(table, workspace.settings.data)[best["position"]]
            best = best.with_columns(log.record(name, best, ids))
            tally.rows += len(table)
            tally.matched += best.filter(rank=1, predicted=SAME).height
            yield _laid_out(table, catalogue, best)

    with step(f"Searching for the rows of {question.file.name} with {name} version {champion.version}"):
        write_tables(answered(), out)
    return tally


def _texts(table: Table, columns: Sequence[str]) -> pl.Series:
    """A row that could not be read is empty: it finds nothing, and is never found."""
    text = pl.concat_str([pl.lit(table.column(name)) for name in columns], separator=" ", ignore_nulls=True)
    return pl.select(pl.when(table.problems.is_null()).then(text).fill_null("")).to_series()


def _index_of(workspace: Workspace, texts: pl.Series, key: object, name: str) -> TextIndex:
    """The last few indexes are kept, each under the hash of what it was built from."""
    folder = workspace.state / "cache" / "catalogues" / hash_value([text_index.VERSION, key])[:32]
    with workspace.alone("catalogue") as drafts:
        if not folder.exists():
            with step(f"Indexing the {len(texts):,} rows of {name}"):
                (draft := drafts / "index").mkdir()
                blocks = texts.to_frame().iter_slices(ROWS_INDEXED_AT_ONCE)
                TextIndex.write((block.to_series() for block in blocks), draft)
                settle(draft, folder)
        folder.touch()
        for old in sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-KEPT_INDEXES]:
            shutil.rmtree(old)
        return TextIndex(folder)


def _best(
    answerer: Answerer, pairs: pl.DataFrame, texts: pl.Series, entries: pl.Series, top: int
) -> pl.DataFrame:
    """The likeliest matches of each row, with the champion's answers."""
    model = answerer.model
    sides = pl.DataFrame({"left": texts[pairs["position"]], "right": entries[pairs["found"]]})
    guess = model.guess(sides.select(text=model.task.text([pl.col("left"), pl.col("right")])))
    classes, probabilities = guess.ranking
    likelihood = probabilities[classes == model.family.classes.index(SAME)]
    ranks = pl.col("likelihood").rank("ordinal", descending=True).over("position")
    ranked = pairs.with_columns(likelihood=likelihood).with_columns(
        rank=ranks, model_version=answerer.version
    )
    return ranked.hstack(model.answer_to(guess)).filter(pl.col("rank") <= top).sort("position", "rank")


def _laid_out(table: Table, catalogue: Table, best: pl.DataFrame) -> pl.DataFrame:
    """A row for which nothing was found keeps one line, which asks for a review."""
    everyone = pl.DataFrame({"position": np.arange(len(table), dtype=np.uint32)})
    lines = everyone.join(best, on="position", how="left", maintain_order="left_right")
    entries = catalogue.cells.select(pl.all().gather(lines["found"]).name.prefix("catalogue_"))
    answers = lines.select(
        "rank",
        "predicted",
        "confidence",
        pl.col("status").fill_null("review"),
        "model_version",
        "prediction_id",
        catalogue_row=catalogue.row_numbers.gather(lines["found"]),
    )
    return beside(table.cells[lines["position"]], beside(entries, answers))
