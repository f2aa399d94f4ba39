"""A video's keyframes: frames are sorted into four kinds, and K-means picks among the two useful ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter

from ...errors import InputError
from ...features.algebra import softmax
from ...features.photos import read_photo
from ...features.videos import read_frames
from ...features.vision import Vision

KINDS = ("local", "global", "redundant", "distorted")
LOCAL, GLOBAL, REDUNDANT, DISTORTED = range(len(KINDS))
MOST_LABELLED_FRAMES = 1000
"""Of each kind."""

Pixels = NDArray[np.uint8]


class Keyframes(NamedTuple):
    frames: list[Pixels]
    kinds: list[str]
    features: NDArray[np.float32]


class Sorter(NamedTuple):
    """A linear layer on the frozen network's features."""

    weights: NDArray[np.float32]
    bias: NDArray[np.float32]
    counts: NDArray[np.int64]
    """How many local and global frames to pick."""

    @classmethod
    def learn(cls, examples: Sequence[tuple[Pixels, int]], vision: Vision, counts: tuple[int, int]) -> Self:
        from sklearn.linear_model import LogisticRegression

        frames, kinds = zip(*examples, strict=True)
        features = vision.embed_pixels(frames)
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        scale = deviation + deviation.mean() / 10 + 1e-20
        layer = LogisticRegression(C=0.1, class_weight="balanced", max_iter=300).fit(
            (features - mean) / scale, kinds
        )
        weights = (layer.coef_ / scale).T
        return cls(weights, layer.intercept_ - mean @ weights, np.array(counts))

    def pick(self, video: Path, vision: Vision) -> Keyframes | None:
        """None if no frame can be read. If none is useful, the one that comes nearest."""
        if not (frames := read_frames(video, vision.side)):
            return None
        features = vision.embed_pixels(frames)
        chances = softmax(features @ self.weights + self.bias)
        kinds = chances.argmax(axis=1)
        chosen = [
            members[centre]
            for kind, count in zip((LOCAL, GLOBAL), self.counts, strict=True)
            if len(members := np.flatnonzero(kinds == kind))
            for centre in _centres(features[members], int(count))
        ] or [chances[:, [LOCAL, GLOBAL]].sum(axis=1).argmax()]
        return Keyframes([frames[at] for at in chosen], [KINDS[kinds[at]] for at in chosen], features[chosen])


def _centres(features: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """The frame nearest to the middle of each cluster."""
    from sklearn.cluster import KMeans

    clusters = KMeans(min(count, len(np.unique(features, axis=0))), n_init=1, random_state=0)
    return np.unique(clusters.fit_transform(features).argmin(axis=0))


def derived_frames(photos: Sequence[Pixels], seed: int) -> Iterator[tuple[Pixels, int]]:
    """Synthetic frames of each kind: a photo whole, a detail of it, nothing of it, and a blur of it."""
    random = np.random.default_rng(seed)

    def crop(photo: Image.Image, least: float, most: float) -> Image.Image:
        size = photo.width * random.uniform(least, most)
        # Near the middle, where the product is.
        left, top = (photo.width - size) * random.beta(3, 3, 2)
        return photo.resize(photo.size, Image.Resampling.BICUBIC, (left, top, left + size, top + size))

    for pixels in photos:
        photo = Image.fromarray(pixels)
        yield np.asarray(crop(photo, 0.85, 1)), GLOBAL
        yield np.asarray(crop(photo, 0.3, 0.55)), LOCAL
        backdrop = np.asarray(photo.resize(photo.size, box=(0, 0, 4, 4))) * random.uniform(0, 1)
        yield (
            (backdrop + random.normal(0, random.uniform(0, 8), pixels.shape)).clip(0, 255).astype(np.uint8),
            REDUNDANT,
        )
        shaken = crop(photo, 0.4, 1)
        if random.random() < 0.5:
            shaken = shaken.filter(ImageFilter.GaussianBlur(photo.width * random.uniform(0.02, 0.05)))
        else:
            shaken = shaken.resize((int(random.integers(4, 12)), photo.height)).resize(photo.size)
        yield np.asarray(ImageEnhance.Brightness(shaken).enhance(random.uniform(0.6, 1.3))), DISTORTED


def labelled_frames(folder: Path, side: int) -> Iterator[tuple[Pixels, int]]:
    for kind, name in enumerate(KINDS):
        files = sorted(path for path in folder.glob(f"{name}/[!.]*") if path.is_file())[:MOST_LABELLED_FRAMES]
        frames = [pixels for path in files if (pixels := read_photo(path, side)) is not None]
        if not frames:
            raise InputError(
                f"{folder / name} holds no photo. `frames` needs some of each kind: {', '.join(KINDS)}."
            )
        yield from ((pixels, kind) for pixels in frames)
