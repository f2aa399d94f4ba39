"""Small operations on matrices of row vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def unit(rows: NDArray[Any]) -> NDArray[np.float32]:
    """Rows scaled to length 1. A row of zeros stays so."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1), np.float32)


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """SciPy's would take longer to import than a small model takes to answer a file."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def members(sets: NDArray[np.integer], count: int) -> csr_array:
    """A sets x rows matrix of ones, from the number of each row's set. A product with it sums each set."""
    from scipy.sparse import csr_array

    rows = len(sets)
    return csr_array((np.ones(rows, np.float32), (sets, np.arange(rows))), shape=(count, rows))


def class_centres(rows: NDArray[Any], labels: NDArray[np.integer], classes: int) -> NDArray[np.float32]:
    return unit(members(labels, classes) @ rows)
