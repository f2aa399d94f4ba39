"""Texts as words, in any script and with no setting.

Stored models hold the hashes made here, so a change to them needs a new format version.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

MAX_CHARACTERS = 2000
"""How much of a text is read."""

GAP, LETTERS, DIGITS, HANGUL, HAN = range(5)
"""Kinds of token. DIGITS is any word with a digit in it, such as a model number. HAN is one character."""

_HANGUL_BLOCKS = [(0x1100, 0x1200), (0xAC00, 0xD800)]
# Thai, Lao and Japanese kana are written without spaces too, and so are treated like Chinese.
_HAN_BLOCKS = [(0x0E01, 0x0F00), (0x3041, 0x30FB), (0x3400, 0xA000), (0xF900, 0xFB00), (0x20000, 0x40000)]
_CATEGORIES = {"L": LETTERS, "M": LETTERS, "N": DIGITS}


class Tokens(NamedTuple):
    characters: NDArray[np.uint32]
    """The code points of all the texts, after NFKC and case folding."""
    rows: NDArray[np.int64]
    """Text `i` has the tokens from `rows[i]` up to `rows[i + 1]`."""
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    kinds: NDArray[np.uint8]
    hashes: NDArray[np.uint32]

    def pairs(self) -> NDArray[np.uint32]:
        """A hash of each token but the last, together with the next."""
        return self.hashes[:-1] * np.uint32(0x9E3779B1) + self.hashes[1:]


def tokenise(texts: Sequence[str]) -> Tokens:
    # Cut twice: first to bound the work, then because one character may normalise to eighteen.
    folded = [
        unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold()[:MAX_CHARACTERS] for text in texts
    ]
    characters = np.frombuffer("".join(folded).encode("utf-32-le"), np.uint32)
    lengths = np.fromiter(map(len, folded), np.int64, len(folded))
    rows = np.zeros(len(folded) + 1, np.int64)
    most = len(characters)
    starts, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    kinds, hashes = np.empty(most, np.uint8), np.empty(most, np.uint32)
    _split(Tokens(characters, rows, starts, ends, kinds, hashes), lengths, _character_kinds())
    count = rows[-1]
    return Tokens(characters, rows, starts[:count], ends[:count], kinds[:count], hashes[:count])


@cache
def _character_kinds() -> NDArray[np.uint8]:
    kinds = np.zeros(0x40000, np.uint8)
    kinds[:0xD800] = [_CATEGORIES.get(unicodedata.category(chr(code))[0], GAP) for code in range(0xD800)]
    for kind, blocks in (HANGUL, _HANGUL_BLOCKS), (HAN, _HAN_BLOCKS):
        for start, end in blocks:
            kinds[start:end] = kind
    return kinds


@njit(cache=True, nogil=True)
def _split(tokens: Tokens, lengths: NDArray[np.int64], character_kinds: NDArray[np.uint8]) -> None:
    characters, rows, starts, ends, kinds, hashes = tokens
    token, position, state = -1, 0, 0
    for row in range(len(lengths)):
        previous = GAP
        for _ in range(lengths[row]):
            code = characters[position]
            kind = character_kinds[code] if code < len(character_kinds) else GAP
            script = LETTERS if kind == DIGITS else kind
            if kind != GAP:
                if script != previous or kind == HAN:
                    token, state = token + 1, 1
                    starts[token], kinds[token] = position, kind
                elif kind == DIGITS:
                    kinds[token] = DIGITS
                state = ((state ^ (state >> 29)) + code) * 0x2545F4914F6CDD1D
                ends[token], hashes[token] = position + 1, state >> 32
            previous = script
            position += 1
        rows[row + 1] = token + 1
