"""Which side of the split a text falls on: a pure function of the text and of a cut-off that only falls."""

import hashlib
import math

import numpy as np
import polars as pl

VERSION = 1
"""Of the group key and its hash. Changing either would move rows that were trained on into the holdout."""
SHARE = 0.1
ENOUGH_GROUPS = 5000
"""Past this many groups, the holdout and the validation rows take a smaller share."""


def groups(texts: pl.Series) -> pl.Series:
    return hashed(keys(texts))


def keys(texts: pl.Series) -> pl.Series:
    """Each text without case, punctuation, spacing and model numbers."""
    folded = pl.col("text").str.normalize("NFKC").str.to_uppercase().str.to_lowercase()
    words = (
        pl.col("text")
        .str.replace_all(r"\p{Latin}*\d[\p{Latin}\d]*", "")
        .str.replace_all(r"\P{Alphabetic}+", "")
    )
    # A text that is nothing but numbers has only those to tell it from others.
    key = pl.when(words != "").then(words).otherwise(pl.col("text").str.replace_all(r"[\W_]+", ""))
    return texts.to_frame("text").lazy().select(folded).select(key).collect().to_series()


def hashed(keys: pl.Series) -> pl.Series:
    """The first 64 bits of each key's SHA-256."""
    distinct = keys.unique()
    digests = b"".join([hashlib.sha256(key.encode()).digest()[:8] for key in distinct])
    hashes = pl.Series(np.frombuffer(digests, dtype=">u8").astype(np.uint64))
    return keys.replace_strict(distinct, hashes, return_dtype=pl.UInt64).cast(pl.UInt64).alias("group")


def share_for(group_count: int) -> float:
    """The share to keep aside, in steps of a thousandth so that it seldom moves."""
    return min(SHARE, max(math.floor(1000 * ENOUGH_GROUPS / max(group_count, 1)), 1) / 1000)


def in_holdout(cutoff: float) -> pl.Expr:
    return pl.col("group") // 2**32 < int(cutoff * 2**32)


def in_validation(share: float) -> pl.Expr:
    """Uses the other half of the hash, so it is independent of the holdout's cut-off."""
    return pl.col("group") % 2**32 < int(share * 2**32)
