"""Attributes as the mean of their word vectors, and reviews as the mean of their topic words' vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...features.algebra import members, unit
from ...features.word_vectors import WordVectors
from ...features.words import Segmenter

SENTIMENTS = ("negative", "neutral", "positive")
MOST_CHARACTERS = 4000
MOST_REVIEWS = 200
"""Of one product."""
MOST_LDA_REVIEWS = 2000
"""Of each sentiment."""

MOST_RARITY = 3
"""Weighing the rarest words of reviews above the merely uncommon made the features worse."""

_segment = Segmenter()


def sentences(texts: pl.Series) -> list[list[str]]:
    return _segment(texts.str.head(MOST_CHARACTERS))


def single_reviews(reviews: pl.Series) -> pl.DataFrame:
    """The `product`, `text` and `sentiment` of each. Three stars are neutral, and so are none."""
    rows = reviews.to_frame("review").with_row_index("product").explode("review").unnest("review")
    rows = rows.drop_nulls("text").unique().sort("product", "text", "stars")
    every = (pl.len() + MOST_REVIEWS - 1) // MOST_REVIEWS
    sentiment = (pl.col("stars").fill_null(3).round() - 3).sign().cast(pl.Int64) + 1
    return rows.filter((pl.int_range(pl.len()) % every == 0).over("product")).select(
        "product", "text", sentiment=sentiment
    )


@dataclass(frozen=True)
class Wording:
    vectors: WordVectors
    rarity: NDArray[np.float32]
    """Of each word among the training products: in their attributes, and in their reviews."""
    topics: NDArray[np.float32]
    """Sentiments x words x topics: how much of a word belongs to each topic."""
    topic_words: int

    @classmethod
    def learn(
        cls, vectors: WordVectors, rows: pl.DataFrame, topics: int, topic_words: int, seed: int
    ) -> Self:
        from sklearn.decomposition import LatentDirichletAllocation

        spread = np.zeros((2, len(vectors.words)))
        spread[0] = vectors.occurrences(sentences(rows["text"])).sum(axis=0)
        shares = np.full((len(SENTIMENTS), len(vectors.words), topics), 1 / topics, np.float32)
        if "reviews" in rows:
            reviews = single_reviews(rows["reviews"])
            counts = vectors.occurrences(sentences(reviews["text"]))
            spread[1] = (_summed(counts, reviews["product"].to_numpy(), len(rows)) > 0).sum(axis=0)
            for sentiment, share in enumerate(shares):
                chosen = np.flatnonzero(reviews["sentiment"] == sentiment)
                sample = counts[chosen[:: len(chosen) // MOST_LDA_REVIEWS + 1]]
                if len(used := np.unique(sample.indices)):
                    model = LatentDirichletAllocation(topics, max_iter=5, random_state=seed).fit(
                        sample[:, used]
                    )
                    share[used] = (model.components_ / model.components_.sum(axis=0)).T
        return cls(vectors, np.log((len(rows) + 2) / (spread + 1)).astype(np.float32), shares, topic_words)

    def attributes(self, texts: pl.Series) -> NDArray[np.float32]:
        return _unit(
            csr_array(self.vectors.occurrences(sentences(texts)) * self.rarity[0]) @ self.vectors.matrix
        )

    def reviews(self, reviews: pl.Series) -> NDArray[np.float32]:
        sums = np.zeros((len(reviews), self.vectors.matrix.shape[1]), np.float32)
        for product, _, words, scores in self.chosen_words(reviews):
            sums[product] += np.tensordot(scores, self.vectors.matrix[words], axes=2)
        return _unit(sums)

    def chosen_words(
        self, reviews: pl.Series
    ) -> Iterator[tuple[int, int, NDArray[np.intp], NDArray[np.float32]]]:
        """A product, a sentiment, the words that say most of each topic (a column each), and how much."""
        rows = single_reviews(reviews)
        owners = (len(SENTIMENTS) * rows["product"] + rows["sentiment"]).to_numpy()
        counts = _summed(
            self.vectors.occurrences(sentences(rows["text"])), owners, len(SENTIMENTS) * len(reviews)
        )
        for owner in np.flatnonzero(np.diff(counts.indptr)):
            product, sentiment = divmod(int(owner), len(SENTIMENTS))
            span = slice(*counts.indptr[owner : owner + 2])
            words = counts.indices[span]
            scores = (counts.data[span] * self.rarity[1, words].clip(max=MOST_RARITY))[:, None] * self.topics[
                sentiment, words
            ]
            best = np.argsort(-scores, axis=0, kind="stable")[: self.topic_words]
            yield product, sentiment, words[best], np.take_along_axis(scores, best, axis=0)

    def save(self, folder: Path) -> None:
        self.vectors.save(folder / "words.npz")
        np.savez_compressed(
            folder / "topics.npz", rarity=self.rarity, topics=self.topics, topic_words=self.topic_words
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "topics.npz") as stored:
            return cls(
                WordVectors.load(folder / "words.npz"),
                stored["rarity"],
                stored["topics"],
                int(stored["topic_words"]),
            )


def _summed(counts: csr_array, owners: NDArray[np.integer], size: int) -> csr_array:
    return (members(owners, size) @ counts).sorted_indices()


def _unit(sums: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row with no known word becomes NaN, as a missing photo does."""
    return np.where(sums.any(axis=1, keepdims=True), unit(sums), np.float32(np.nan))
