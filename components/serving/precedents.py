"""The labelled declarations that are most like a text."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn

from ..audit.history import History
from ..data.cells import blank_cells
from ..data.readings import tidy
from ..data.rows import Deliveries
from ..features.blocks import map_blocks
from ..features.tokens import HAN, tokenise
from ..workspace import Workspace


def _words(texts: list[str]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """The hashes of all words, and how many each text has. A Han character goes with the next, if any."""
    tokens = tokenise(texts)
    words = tokens.hashes.copy()
    paired = (tokens.kinds[:-1] == HAN) & (tokens.kinds[1:] == HAN) & (tokens.ends[:-1] == tokens.starts[1:])
    paired &= ~np.isin(np.arange(1, len(words)), tokens.rows)
    words[:-1][paired] = tokens.pairs()[paired]
    return words, np.diff(tokens.rows)


class Precedents:
    """Searches the rows in force. They stay in the workspace: a packaged model holds no declarations."""

    def __init__(self, rows: pl.DataFrame, by_client: bool = False) -> None:
        """With `by_client`, a text finds only rows of its own client, and without a client finds none."""
        rows = rows.unique(["text", "label", "client"], keep="last", maintain_order=True)
        self.rows, self._by_client = rows.drop("client"), by_client
        self._clients = rows["client"].drop_nulls().unique()
        terms = self._terms(rows["text"], rows["client"])
        spread = terms.group_by("term").len().with_row_index("column")
        self._known = spread.select(
            "term", "column", rarity=((1 + len(rows)) / (1 + pl.col("len"))).log() + 1
        )
        self._by_term = self._vectors(terms, len(rows)).T.tocsr()

    @classmethod
    def of(cls, workspace: Workspace, history: History, name: str) -> Precedents:
        rows = Deliveries(workspace, history, name, workspace.settings.models[name]).latest()
        files = {batch.batch: batch.file for batch in history.batches.values()}
        file = pl.col("batch").replace_strict(files, return_dtype=pl.String)
        shown = rows.drop_nulls("label").select("text", "label", "row", "client", file=file)
        return cls(shown, by_client=workspace.settings.data.client is not None)

    def _terms(self, texts: pl.Series, clients: pl.Series | None) -> pl.DataFrame:
        """Each client has terms of its own, so another's rows cannot match. `len` counts one in a `text`."""
        words, counts = map(np.concatenate, zip(*map_blocks(_words, texts), strict=True))
        terms = pl.DataFrame({"text": np.arange(len(texts), dtype=np.uint32).repeat(counts), "term": words})
        if self._by_client:
            named = blank_cells(len(texts)) if clients is None else tidy(clients)
            owners = named.cast(pl.Enum(self._clients), strict=False).to_physical().cast(pl.UInt64)
            terms = terms.with_columns(pl.col("term") + owners[terms["text"]] * 2**32).drop_nulls()
        return terms.group_by("text", "term").len()

    def _vectors(self, terms: pl.DataFrame, count: int) -> csr_matrix:
        """TF-IDF rows of length 1."""
        weight = (pl.col("len").log() + 1) * pl.col("rarity")
        weighed = terms.join(self._known, on="term").select("text", "column", weight)
        texts, columns, weights = (part.to_numpy() for part in weighed)
        weights = weights / np.sqrt(np.bincount(texts, weights**2))[texts]
        # The product refuses a matrix without rows or columns.
        shape = max(count, 1), max(len(self._known), 1)
        return csr_matrix((weights, (texts, columns)), shape, np.float32)

    def nearest(self, texts: pl.Series, count: int, clients: pl.Series | None = None) -> pl.DataFrame:
        """Up to `count` rows a text, with the text's `position`, a `rank` from 1 and a `similarity`."""
        asked = self._vectors(self._terms(texts, clients), len(texts))
        found = sp_matmul_topn(asked, self._by_term, top_n=count, sort=True).tocoo()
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
            columns[f"precedent_{rank}"] = blank_cells(len(texts)).scatter(ranked["position"], ranked["cell"])
        return pl.DataFrame(columns)
