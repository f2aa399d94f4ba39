"""The labelled declarations that are most like a text."""

from __future__ import annotations

import re
from itertools import repeat

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from ..audit.history import History
from ..data.readings import tidy
from ..data.rows import Deliveries
from ..workspace import Workspace

# A word, or in scripts that have no spaces, each character and each pair.
WORDS = re.compile(r"(?=([\u3040-\u30ff\u3400-\u9fff]{1,2}|(?<![^\W\u3040-\u30ff\u3400-\u9fff])\w+))")
Document = tuple[str, str | None]
"""A text, and whose it is."""


def _terms(document: Document) -> list[str]:
    """Each client has words of its own, so another's rows can neither match nor change what matches."""
    text, client = document
    return [] if client is None else [f"{word} {client}" for word in WORDS.findall(text)]


class Precedents:
    """Searches the rows in force. They stay in the workspace: a packaged model holds no declarations."""

    def __init__(self, rows: pl.DataFrame, by_client: bool = False) -> None:
        """With `by_client`, a text finds only rows of its own client, and without a client finds none."""
        rows = rows.unique(["text", "label", "client"], keep="last", maintain_order=True)
        self.rows, self._by_client = rows.drop("client"), by_client
        self._vectorizer = TfidfVectorizer(analyzer=_terms, sublinear_tf=True, dtype=np.float32)
        # The vectorizer must learn some word, even from rows of only photos. No tidy client has this one.
        documents = [*self._documents(rows["text"], rows["client"]), ("nothing", "\n")]
        self._by_word = self._vectorizer.fit_transform(documents).T.tocsr()

    @classmethod
    def of(cls, workspace: Workspace, history: History, name: str) -> Precedents:
        rows = Deliveries(workspace, history, name, workspace.settings.models[name]).in_force()
        files = {batch.batch: batch.file for batch in history.batches.values()}
        file = pl.col("batch").replace_strict(files, return_dtype=pl.String)
        shown = rows.drop_nulls("label").select("text", "label", "row", "client", file=file)
        return cls(shown, by_client=workspace.settings.data.client is not None)

    def _documents(self, texts: pl.Series, clients: pl.Series | None) -> list[Document]:
        owners = repeat("") if not self._by_client else repeat(None) if clients is None else tidy(clients)
        return list(zip(texts.str.normalize("NFKC").str.to_lowercase(), owners, strict=False))

    def nearest(self, texts: pl.Series, count: int, clients: pl.Series | None = None) -> pl.DataFrame:
        """Up to `count` rows a text, with the text's `position`, a `rank` from 1 and a `similarity`."""
        # The vectorizer refuses an empty list, and an empty text has no precedents.
        asked = self._vectorizer.transform(self._documents(texts, clients) or [("", None)])
        found = sp_matmul_topn(asked, self._by_word, top_n=count, sort=True).tocoo()
        rows: pl.DataFrame = self.rows[found.col]
        return rows.with_columns(
            position=found.row.astype(np.int64),
            rank=np.arange(found.nnz) - np.searchsorted(found.row, found.row) + 1,
            similarity=found.data.astype(np.float64).round(3),
        )

    def columns(self, texts: pl.Series, count: int, clients: pl.Series | None = None) -> pl.DataFrame:
        """`precedent_1` and so on, one cell each, for a spreadsheet."""
        cell = pl.format("{}: {} ({}, row {})", "label", "text", "file", "row")
        found = self.nearest(texts, count, clients).with_columns(cell=cell)
        columns = {}
        for rank in range(1, count + 1):
            ranked = found.filter(rank=rank)
            columns[f"precedent_{rank}"] = (
                found["cell"].clear(len(texts)).scatter(ranked["position"], ranked["cell"])
            )
        return pl.DataFrame(columns)
