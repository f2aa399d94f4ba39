"""The figures of a fit, as SVG. Text stays text, so the viewer's fonts draw Chinese labels."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ...features.forest import Matrix
from ...features.photos import read_photo
from ...features.vision import Vision
from .window import Scores

STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "douane", "text.parse_math": False}


@contextmanager
def _axes(path: Path, title: str, **labels: str) -> Iterator[Any]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(8, 4.5))
        yield figure.add_subplot(title=title, **labels)
        figure.savefig(path, metadata={"Date": None})


def plot_balance(folder: Path, before: NDArray[np.integer], after: NDArray[np.integer]) -> None:
    """Takes the labels of the training rows."""
    order = np.argsort(-np.bincount(before), kind="stable")
    with _axes(
        folder / "balance.svg", "Class balance", xlabel="Classes, largest first", ylabel="Rows"
    ) as axes:
        axes.stairs(np.bincount(before)[order], fill=True, alpha=0.4, label="before")
        axes.stairs(np.bincount(after)[order], linewidth=2, label="after")
        axes.legend()


def plot_windows(folder: Path, curve: Mapping[int, Scores], chosen: int) -> None:
    windows = sorted(curve)
    with _axes(folder / "window.svg", f"Window search: {chosen} is best", xlabel="Window") as axes:
        axes.semilogx(windows, [curve[window] for window in windows], marker="o", label=Scores._fields)
        axes.set_xticks(windows, map(str, windows))
        axes.minorticks_off()
        axes.legend(title="On validation rows")


def plot_vectors(folder: Path, vectors: Matrix, labels: NDArray[np.integer], classes: Sequence[str]) -> None:
    """Some texts of the largest classes, on their first two principal components."""
    largest = np.argsort(-np.bincount(labels), kind="stable")[:8]
    shown = [np.flatnonzero(labels == label)[:40] for label in largest]
    sample = vectors[np.concatenate(shown)]
    components = np.linalg.svd(sample - sample.mean(axis=0))[2][:2]
    with _axes(folder / "vectors.svg", "Text vectors (PCA)") as axes:
        points = [axes.scatter(*components @ vectors[rows].T, s=14) for rows in shown]
        names = ["".join(filter(str.isprintable, classes[label]))[-40:] for label in largest]
        axes.legend(points, names, fontsize="small")


def plot_attention(folder: Path, vision: Vision, photo: Path) -> None:
    if not vision.grid or (pixels := read_photo(photo, vision.side)) is None:
        return
    attention = vision.attention(pixels)
    light = np.kron(attention / attention.max(), np.ones((vision.side // vision.grid,) * 2))
    shown = pixels[: len(light), : len(light)]
    with _axes(folder / "attention.svg", "A photo, and where the ViT looks") as axes:
        axes.imshow(np.hstack([shown, (shown * light[..., None]).astype(np.uint8)]))
        axes.set_axis_off()
