"""The photo side of a model: a frozen network, then the trained projection."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...features.forest import Matrix
from ...features.vision import CachedVision, Vision
from ...features.word_vectors import WordVectors
from ...training.pace import Pace
from .projection import Projection

CHUNK = 128
"""Photos between two looks at the clock, and two writes to the cache."""
TIME_SHARE = 0.6


@dataclass(frozen=True)
class PhotoEncoder:
    vision: Vision
    projection: Projection

    def encode(self, paths: Sequence[str | None], sentences: Sequence[Sequence[str]]) -> Matrix:
        photos = np.full((len(paths), len(self.projection.photo)), np.nan, np.float32)
        if named := {row: Path(path) for row, path in enumerate(paths) if path}:
            photos[list(named)] = self.vision.embed(list(named.values()))
        return self.projection.project(photos, sentences)

    def save(self, folder: Path) -> None:
        self.vision.save(folder / "vision.npz")
        self.projection.terms.save(folder / "terms.npz")
        np.savez(folder / "projection.npz", photo=self.projection.photo, offset=self.projection.offset)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "projection.npz") as arrays:
            projection = Projection(arrays["photo"], arrays["offset"], WordVectors.load(folder / "terms.npz"))
        return cls(Vision.load(folder / "vision.npz"), projection)


def embed_in_time(vision: CachedVision, paths: Sequence[str | None], seed: int, pace: Pace) -> Matrix:
    """Features for each row. NaN where it has no photo, or no time was left. Some row must have one."""
    named = {row: Path(path) for row, path in enumerate(paths) if path}
    order = np.random.default_rng(seed).permutation(list(named))
    chunks = np.split(order, range(CHUNK, len(order), CHUNK))
    for chunk in pace.count("photo_chunks", len(chunks), TIME_SHARE):
        found = vision.embed([named[row] for row in chunks[chunk]])
        if chunk == 0:
            features = np.full((len(paths), found.shape[1]), np.nan, np.float32)
        features[chunks[chunk]] = found
    return features
