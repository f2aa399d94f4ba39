"""The labelled declarations that are most like a text."""

from __future__ import annotations

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from ..audit.history import History
from ..data.rows import Deliveries
from ..workspace import Workspace

# A word, or in scripts that have no spaces, each character and each pair.
WORDS = r"(?=([\u3040-\u30ff\u3400-\u9fff]{1,2}|(?<![^\W\u3040-\u30ff\u3400-\u9fff])\w+))"


class Precedents:
    """Searches the rows in force. They stay in the workspace: a packaged model holds no declarations."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.rows = rows.unique(["text", "label"], keep="last", maintain_order=True)
        self._vectorizer = TfidfVectorizer(token_pattern=WORDS, sublinear_tf=True, dtype=np.float32)
        self._by_word = self._vectorizer.fit_transform(self.rows["text"].str.normalize("NFKC")).T.tocsr()

    @classmethod
    def of(cls, workspace: Workspace, history: History, name: str) -> Precedents:
        rows = Deliveries(workspace, history, name, workspace.settings.models[name]).in_force()
        files = {batch.batch: batch.file for batch in history.batches.values()}
        file = pl.col("batch").replace_strict(files, return_dtype=pl.String)
        return cls(rows.drop_nulls("label").select("text", "label", "row", file=file))

    def nearest(self, texts: pl.Series, count: int) -> pl.DataFrame:
        """Up to `count` rows a text, with the text's `position`, a `rank` from 1 and a `similarity`."""
        # The vectorizer refuses an empty list, and an empty text has no precedents.
        asked = self._vectorizer.transform(texts.str.normalize("NFKC").to_list() or [""])
        found = sp_matmul_topn(asked, self._by_word, top_n=count, sort=True).tocoo()
        return self.rows[found.col].with_columns(
            position=found.row.astype(np.int64),
            rank=np.arange(found.nnz) - np.searchsorted(found.row, found.row) + 1,
            similarity=found.data.astype(np.float64).round(3),
        )

    def columns(self, texts: pl.Series, count: int) -> pl.DataFrame:
        """`precedent_1` and so on, one cell each, for a spreadsheet."""
        cell = pl.format("{}: {} ({}, row {})", "label", "text", "file", "row")
        found = self.nearest(texts, count).with_columns(cell=cell)
        columns = {}
        for rank in range(1, count + 1):
            ranked = found.filter(rank=rank)
            columns[f"precedent_{rank}"] = (
                found["cell"].clear(len(texts)).scatter(ranked["position"], ranked["cell"])
            )
        return pl.DataFrame(columns)
