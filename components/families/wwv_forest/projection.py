"""A photo and the words beside it as one short vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ...features.forest import Matrix
from ...features.word_vectors import WordVectors


@dataclass(frozen=True)
class Projection:
    """Linear in the photo's features and in the text's terms, so that a missing photo just adds nothing."""

    photo: Matrix
    """Features x width."""
    offset: Matrix
    """Added where there is a photo."""
    terms: WordVectors

    def project(self, photos: Matrix, sentences: Sequence[Sequence[str]]) -> Matrix:
        """`photos` is NaN in the rows that have none."""
        # In float64, so that rounding does not depend on how many rows are multiplied at once.
        seen = np.nan_to_num(photos.astype(np.float64) @ self.photo + self.offset)
        return np.asarray(seen + term_matrix(self.terms, sentences) @ self.terms.matrix, np.float32)


def terms_of(sentence: Sequence[str]) -> list[str]:
    """The words, and each pair of neighbours."""
    return [*sentence, *map(" ".join, pairwise(sentence))]


def term_matrix(terms: WordVectors, sentences: Sequence[Sequence[str]]) -> csr_array:
    """Sentences x terms, with rows of length 1."""
    found = terms.occurrences([terms_of(sentence) for sentence in sentences])
    sizes = np.diff(found.indptr)
    found.data /= np.sqrt(np.repeat(sizes, sizes), dtype=np.float32)
    return found
