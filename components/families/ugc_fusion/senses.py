"""From products to each source's features. Those of a missing or unreadable source are NaN."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...features.vision import Vision
from .keyframes import Sorter
from .wording import Wording

Features = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Senses:
    wording: Wording | None
    vision: Vision | None
    sorter: Sorter | None
    tuned: Vision | None = None
    """Describes photos and keyframes, if it was trained. The sorter stays with the frozen `vision`."""

    def features(self, rows: pl.DataFrame, sources: Sequence[str]) -> Features:
        return {source: self._read(source, rows[source]) for source in sources}

    def _read(self, source: str, cells: pl.Series) -> NDArray[np.float32]:
        if source in ("text", "reviews"):
            assert self.wording
            return self.wording.attributes(cells) if source == "text" else self.wording.reviews(cells)
        assert self.vision
        return self.of_files(cells, (self.tuned or self.vision).embed if source == "image" else self._videos)

    def of_files(
        self, paths: pl.Series, embed: Callable[[list[Path]], NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        """Each file is read once."""
        assert self.vision
        distinct = paths.drop_nulls().unique().sort()
        found = [embed([Path(path) for path in distinct])] if len(distinct) else []
        table = np.vstack([*found, np.full((1, self.vision.width), np.nan, np.float32)])
        return table.take((paths.rank("dense") - 1).fill_null(len(distinct)).to_numpy(), axis=0)

    def _videos(self, paths: list[Path]) -> NDArray[np.float32]:
        assert self.vision
        assert self.sorter
        features = np.full((len(paths), self.vision.width), np.nan, np.float32)
        for row, path in zip(features, paths, strict=True):
            if picked := self.sorter.pick(path, self.vision):
                row[:] = (self.tuned.embed_pixels(picked.frames) if self.tuned else picked.features).mean(
                    axis=0
                )
        return features

    def save(self, folder: Path) -> None:
        if self.wording:
            self.wording.save(folder)
        if self.sorter:
            np.savez(folder / "sorter.npz", allow_pickle=False, **self.sorter._asdict())
        for name, network in (("vision", self.vision), ("tuned", self.tuned)):
            if network:
                network.save(folder / f"{name}.npz")

    @classmethod
    def load(cls, folder: Path) -> Self:
        has = {path.stem for path in folder.glob("*.npz")}
        vision, tuned = (
            Vision.load(folder / f"{name}.npz") if name in has else None for name in ("vision", "tuned")
        )
        sorter = Sorter(**np.load(folder / "sorter.npz")) if "sorter" in has else None
        return cls(Wording.load(folder) if "words" in has else None, vision, sorter, tuned)
