"""Features of photos from a frozen, pretrained network, and their cache."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..files import hash_file, hash_value, replacing
from .onnx_models import Session
from .photos import read_photo
from .pretrained import Pretrained

FORMAT = 1
"""Raise it when the decoding or the graph changes, so that no cached feature is reused."""
LOCK_SECONDS = 600


@dataclass(frozen=True)
class Vision:
    """Training and prediction run the same int8 graph on one photo at a time, so they agree exactly."""

    graph: bytes
    side: int
    grid: int
    """Patches along one side. 0 for a network without attention."""

    def embed(self, photos: Sequence[Path]) -> NDArray[np.float32]:
        """A row for each of one or more photos. That of an unreadable one is NaN."""
        unreadable = set()

        def prepare(path: Path) -> NDArray[np.uint8]:
            if (pixels := read_photo(path, self.side)) is not None:
                return pixels
            unreadable.add(path)
            return np.zeros((self.side, self.side, 3), np.uint8)

        output = self._session.map(prepare, photos)
        output[[path in unreadable for path in photos]] = np.nan
        return output[:, : output.shape[1] - self.grid**2]

    def embed_pixels(self, photos: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """For one or more photos that are already side x side x 3."""
        output = self._session.map(np.asarray, photos)
        return output[:, : output.shape[1] - self.grid**2]

    def attention(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Grid x grid: how much each patch counts."""
        output = self._session.map(np.asarray, [pixels])[0]
        return np.reshape(output[-(self.grid**2) :], (self.grid, self.grid))

    def save(self, path: Path) -> None:
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, graph=np.frombuffer(self.graph, np.uint8), side=self.side, grid=self.grid)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(arrays["graph"].tobytes(), int(arrays["side"]), int(arrays["grid"]))

    @cached_property
    def width(self) -> int:
        """How many features a photo has."""
        return int(self.embed_pixels([np.zeros((self.side, self.side, 3), np.uint8)]).shape[1])

    @cached_property
    def _session(self) -> Session:
        return Session(self.graph)


class CachedVision:
    """A network's graph, exported once, and its features, computed once for each content of a photo."""

    def __init__(self, weights: Pretrained, cache: Path) -> None:
        configs = {path.name: hash_file(path) for path in weights.folder.glob("*config.json")}
        folder = cache / "vision" / hash_value([FORMAT, weights.sha256, configs])
        self._database, network = folder / "features.sqlite", folder / "network.npz"
        if not network.exists():
            from .vision_export import load_vision

            Vision(*load_vision(weights).export()).save(network)
        self.vision = Vision.load(network)

    def embed(self, photos: Sequence[Path]) -> NDArray[np.float32]:
        """As `Vision.embed`, for files that exist."""
        keys = [hash_file(path) for path in photos]
        with closing(sqlite3.connect(self._database, timeout=LOCK_SECONDS)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS features (photo TEXT PRIMARY KEY, vector BLOB)")
            query = "SELECT photo, vector FROM features WHERE photo = ?"
            known = dict(row for key in keys for row in database.execute(query, [key]))
            if new := {key: path for key, path in zip(keys, photos, strict=True) if key not in known}:
                rows = self.vision.embed(list(new.values()))
                vectors = {key: row.tobytes() for key, row in zip(new, rows, strict=True)}
                database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", vectors.items())
                known |= vectors
        return np.stack([np.frombuffer(known[key], np.float32) for key in keys])
