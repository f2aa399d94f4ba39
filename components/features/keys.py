"""A set of 32-bit hashes that finds a member's position in constant time."""

import numpy as np
from numba import njit
from numpy.typing import NDArray


class KeyIndex:
    def __init__(self, keys: NDArray[np.uint32]) -> None:
        """`keys` must be sorted and distinct."""
        self.keys = keys
        # Hashes are spread evenly, so about one key shares each value of this many leading bits.
        bits = max(len(keys).bit_length(), 1)
        self._shift = 32 - bits
        self._directory = np.zeros(2**bits + 1, np.uint32)
        np.cumsum(np.bincount(keys >> self._shift, minlength=2**bits), out=self._directory[1:])

    def find(self, wanted: NDArray[np.uint32]) -> NDArray[np.int32]:
        """The position of each in `keys`, or -1."""
        positions = np.empty(len(wanted), np.int32)
        _find(self.keys, self._directory, self._shift, wanted, positions)
        return positions


@njit(cache=True, nogil=True)
def _find(
    keys: NDArray[np.uint32],
    directory: NDArray[np.uint32],
    shift: int,
    wanted: NDArray[np.uint32],
    positions: NDArray[np.int32],
) -> None:
    for i in range(len(wanted)):
        bucket = wanted[i] >> shift
        positions[i] = -1
        for position in range(directory[bucket], directory[bucket + 1]):
            if keys[position] == wanted[i]:
                positions[i] = position
