"""A Tantivy index that finds, among millions of texts, those that share a text's rarest terms."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import tantivy

from .blocks import map_threads

VERSION = 1
"""Of the terms. An index of another version is built anew."""
MOST_CHARACTERS = 600
MOST_TERMS = 40
POSTINGS = 60_000
"""A question takes its terms, rarest first, until they name this many rows between them."""
FEWEST_TERMS = 3
QUESTIONS_AT_ONCE = 64

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{_UNSPACED}]"


def terms(texts: pl.Series) -> pl.Series:
    """Each text's words, with the terms that find a model number however it is broken up or suffixed."""
    text = pl.col("text")
    plain = text.fill_null("").str.head(MOST_CHARACTERS).str.normalize("NFKC").str.to_lowercase()
    joined = text.str.replace_all(r"[-/._]", "")
    # Of five characters or more, with a digit.
    codes = (
        joined.str.extract_all(r"[a-z0-9]{5,}").list.filter(pl.element().str.contains(r"\d")).list.join(" ")
    )
    unspaced = text.str.extract_all(f"[{_UNSPACED}]+").list.join(" ")
    found = [
        text.str.extract_all(f"[{_UNSPACED}]|{_LETTER}+").list.join(" "),
        "codes",
        *(_pieces(pl.col("codes"), r"\w", 4, shift) for shift in range(4)),
        *(_pieces(pl.col("unspaced"), r"\S", 2, shift) for shift in range(2)),
    ]
    frame = texts.to_frame("text").lazy().select(plain).with_columns(codes=codes, unspaced=unspaced)
    return frame.select(pl.concat_str(found, separator=" ")).collect().to_series()


def _pieces(words: pl.Expr, character: str, size: int, shift: int) -> pl.Expr:
    """Each word cut into pieces of one size, from its character `shift` on."""
    shifted = words.str.replace_all(rf"(^| ){character}{{0,{shift}}}", " ")
    return shifted.str.extract_all(f"{character}{{{size}}}").list.join(" ")


class TextIndex:
    def __init__(self, folder: Path) -> None:
        self._index = tantivy.Index.open(str(folder))
        self._searcher = self._index.searcher()

    @classmethod
    def write(cls, blocks: Iterable[pl.Series], folder: Path) -> None:
        """Index texts, numbered from 0, in an empty folder."""
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
        schema.add_unsigned_field("row", fast=True)
        # With one thread the rows keep their order, which then settles ties in the same way each time.
        writer = tantivy.Index(schema.build(), str(folder)).writer(heap_size=1_000_000_000, num_threads=1)
        for row, text in enumerate(text for block in blocks for text in terms(block)):
            document = tantivy.Document()
            document.add_text("terms", text)
            document.add_unsigned("row", row)
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()

    def nearest(self, texts: pl.Series, count: int) -> pl.DataFrame:
        """Up to `count` rows for each text, by BM25, best first: its `position`, and the row `found`."""
        asked = terms(texts)
        blocks = [
            asked[start : start + QUESTIONS_AT_ONCE] for start in range(0, len(asked) or 1, QUESTIONS_AT_ONCE)
        ]
        answers = map_threads(lambda block: [self._rows(text, count) for text in block], blocks)
        found = pl.Series("found", [rows for block in answers for rows in block], pl.List(pl.Int64))
        return found.to_frame().with_row_index("position").explode("found").drop_nulls()

    def _rows(self, text: str, count: int) -> list[int]:
        searcher = self._searcher
        spread = sorted(
            (rows, term) for term in set(text.split()) if (rows := searcher.doc_freq("terms", term))
        )
        affordable = np.searchsorted(np.cumsum([rows for rows, _ in spread]), POSTINGS)
        schema = self._index.schema
        query = tantivy.Query.boolean_query(
            [
                (tantivy.Occur.Should, tantivy.Query.term_query(schema, "terms", term, "freq"))
                for _, term in spread[: np.clip(affordable, FEWEST_TERMS, MOST_TERMS)]
            ]
        )
        hits = searcher.search(query, count, count=False).hits
        return cast(list[int], searcher.fast_field_values("row", [address for _, address in hits]))
