"""Synthetic declarations of any size, for timings alone."""

import numpy as np
import polars as pl

SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
OWN_WORDS, COMMON_WORDS = 6, 20_000


def _words(numbers: np.ndarray) -> pl.Series:
    digits = (pl.Series(SYLLABLES)[numbers // len(SYLLABLES) ** place % len(SYLLABLES)] for place in range(3))
    return pl.select(pl.concat_str(map(pl.lit, digits))).to_series()


def declarations(rows: int, classes: int = 100, words: int = 8, seed: int = 0) -> pl.DataFrame:
    """Each has an `id`, a `label`, and a `text` in which two words in five belong to the label."""
    random = np.random.default_rng([seed, rows, classes, words])
    labels = random.integers(classes, size=rows)
    own = COMMON_WORDS + labels[:, None] * OWN_WORDS + random.integers(OWN_WORDS, size=(rows, words))
    common = (COMMON_WORDS ** random.random((rows, words))).astype(np.int64) - 1
    chosen = np.where(np.arange(words) % 5 < 2, own, common)
    texts = _words(np.arange(COMMON_WORDS + classes * OWN_WORDS))[chosen.ravel()].reshape((rows, words))
    return pl.select(
        id=pl.format(f"D{seed}-{{}}", pl.int_range(rows)),
        text=texts.arr.join(" "),
        label=pl.format("class {}", pl.lit(labels)),
    )


def pairs(rows: int, words: int = 8, seed: int = 0) -> pl.DataFrame:
    """Every other pair is of one class."""
    goods = declarations(2 * rows, max(rows // 10, 2), words, seed).sort("label")
    same = pl.int_range(rows) % 2 == 0
    left, right = goods.gather_every(2), goods.gather_every(2, offset=1)
    right = right[
        pl.select(pl.when(same).then(pl.int_range(rows)).otherwise(pl.int_range(rows).shuffle(0)))[:, 0]
    ]
    return pl.select(
        left=left["text"], right=right["text"], label=(left["label"] == right["label"]).cast(int)
    )
