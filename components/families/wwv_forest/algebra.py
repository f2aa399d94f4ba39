"""Small operations on matrices of row vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


def unit(rows: NDArray[Any]) -> NDArray[np.float32]:
    """Rows scaled to length 1. A row of zeros stays so."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1), np.float32)


def members(sets: NDArray[np.integer], count: int) -> csr_array:
    """A sets x rows matrix of ones, from the number of each row's set. A product with it sums each set."""
    rows = len(sets)
    return csr_array((np.ones(rows, np.float32), (sets, np.arange(rows))), shape=(count, rows))


def class_centres(rows: NDArray[Any], labels: NDArray[np.integer], classes: int) -> NDArray[np.float32]:
    return unit(members(labels, classes) @ rows)
