"""Hashed word and character n-grams, weighted by rarity.

Stored models hold the hashes made here, so a change to them needs a new format version.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .tokens import DIGITS, HAN, HANGUL, Tokens, tokenise

MULTIPLIER = 0x2545F4914F6CDD1D
RECENT = 2048
P = np.array([1, 0.7, 0.5, 0.5, 0.5, 0.5, 1, 1, 0.5, 4, 3, 5, 1, 3, 0, 0, 0, 0], np.float32)


class Ngrams(NamedTuple):
    """Text `i` has the n-grams from `rows[i]` up to `rows[i + 1]`."""

    rows: NDArray[np.int64]
    keys: NDArray[np.uint32]
    values: NDArray[np.float32]


def ngrams(texts: Sequence[str]) -> Ngrams:
    tokens = tokenise(texts)
    most = 4 * len(tokens.characters) + 8 * len(tokens.hashes)
    found = Ngrams(np.zeros_like(tokens.rows), np.empty(most, np.uint32), np.empty(most, np.float32))
    _extract(tokens, np.full(RECENT, -1), found, P)
    count = found.rows[-1]
    return Ngrams(found.rows, found.keys[:count], found.values[:count])


@njit(cache=True, nogil=True)
def _mix(state: int, value: int) -> int:
    return ((state ^ (state >> 29)) + value) * MULTIPLIER


@njit(cache=True, nogil=True)
def _extract(tokens: Tokens, recent: NDArray[np.int64], found: Ngrams, P) -> None:
    characters, offsets, starts, ends, kinds, hashes = tokens
    rows, keys, values = found
    count = 0
    for row in range(len(offsets) - 1):
        for token in range(offsets[row], offsets[row + 1]):
            kind, start, end = kinds[token], starts[token], ends[token]
            emphasis = 1 + P[8] * P[9] / (P[9] + token - offsets[row]) + P[16] * P[9] / (P[9] + offsets[row+1] - 1 - token)
            if kind == DIGITS:
                emphasis *= P[6]
            state = _mix(MULTIPLIER, hashes[token])
            keys[count], values[count] = state >> 32, emphasis * (P[7] if kind == HAN else P[0])
            count += 1
            if token > offsets[row]:
                state = _mix(state, hashes[token - 1])
                keys[count], values[count] = state >> 32, emphasis * (P[4] if kind == HAN else P[1])
                count += 1
            if token > offsets[row] + 1 and kind == HAN and P[5] > 0:
                state = _mix(state, hashes[token - 2])
                keys[count], values[count] = state >> 32, emphasis * P[5]
                count += 1
            if token > offsets[row] + 1 and kind != HAN and P[15] > 0:
                keys[count], values[count] = _mix(_mix(MULTIPLIER, hashes[token]), hashes[token - 2]) >> 32, emphasis * P[15]
                count += 1
            if token == offsets[row] and P[14] > 0:
                keys[count], values[count] = _mix(state, 1) >> 32, emphasis * P[14]
                count += 1
            if token == offsets[row+1] - 1 and P[17] > 0:
                keys[count], values[count] = _mix(_mix(MULTIPLIER, hashes[token]), 2) >> 32, emphasis * P[17]
                count += 1
            if kind == HAN:
                continue
            shortest, longest = (int(P[12]), int(P[13])) if kind == HANGUL else (int(P[10]), int(P[11]))
            weight = emphasis * (P[3] if kind == HANGUL else P[2])
            for first in range(start - 1, end):
                state = 1
                for last in range(first, min(first + longest, end + 1)):
                    state = _mix(state, characters[last] if start <= last < end else 32)
                    if last - first + 1 >= shortest and last >= start:
                        keys[count], values[count] = state >> 32, weight
                        count += 1
        kept = rows[row]
        for i in range(rows[row], count):
            mark, slot = row << 32 | keys[i], keys[i] % RECENT
            keys[kept], values[kept] = keys[i], values[i]
            kept += recent[slot] != mark
            recent[slot] = mark
        rows[row + 1] = count = kept
