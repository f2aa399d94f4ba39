"""The figures of fits, as SVG. Text stays text, so the viewer's fonts draw Chinese labels."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..features.forest import Matrix

STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "douane", "text.parse_math": False}


@contextmanager
def axes_of(path: Path, title: str, **labels: str) -> Iterator[Any]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(8, 4.5))
        yield figure.add_subplot(title=title, **labels)
        figure.savefig(path, metadata={"Date": None})


def plot_vectors(
    folder: Path, vectors: Matrix, labels: NDArray[np.integer], classes: Sequence[str], kind: str
) -> None:
    """Some rows of the largest classes, on their first two principal components."""
    largest = np.argsort(-np.bincount(labels), kind="stable")[:8]
    shown = [np.flatnonzero(labels == label)[:40] for label in largest]
    sample = vectors[np.concatenate(shown)]
    components = np.linalg.svd(sample - sample.mean(axis=0))[2][:2]
    with axes_of(folder / "vectors.svg", f"{kind} vectors (PCA)") as axes:
        points = [axes.scatter(*components @ vectors[rows].T, s=14) for rows in shown]
        names = ["".join(filter(str.isprintable, classes[label]))[-40:] for label in largest]
        axes.legend(points, names, fontsize="small")
