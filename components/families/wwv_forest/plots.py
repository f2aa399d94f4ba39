"""The figures of a fit."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...features.photos import read_photo
from ...features.vision import Vision
from ...training.figures import axes_of
from .window import Scores


def plot_balance(folder: Path, before: NDArray[np.integer], after: NDArray[np.integer]) -> None:
    """Takes the labels of the training rows."""
    order = np.argsort(-np.bincount(before), kind="stable")
    with axes_of(
        folder / "balance.svg", "Class balance", xlabel="Classes, largest first", ylabel="Rows"
    ) as axes:
        axes.stairs(np.bincount(before)[order], fill=True, alpha=0.4, label="before")
        axes.stairs(np.bincount(after)[order], linewidth=2, label="after")
        axes.legend()


def plot_windows(folder: Path, curve: Mapping[int, Scores], chosen: int) -> None:
    windows = sorted(curve)
    with axes_of(folder / "window.svg", f"Window search: {chosen} is best", xlabel="Window") as axes:
        axes.semilogx(windows, [curve[window] for window in windows], marker="o", label=Scores._fields)
        axes.set_xticks(windows, map(str, windows))
        axes.minorticks_off()
        axes.legend(title="On validation rows")


def plot_attention(folder: Path, vision: Vision, photo: Path) -> None:
    if not vision.grid or (pixels := read_photo(photo, vision.side)) is None:
        return
    attention = vision.attention(pixels)
    light = np.kron(attention / attention.max(), np.ones((vision.side // vision.grid,) * 2))
    shown = pixels[: len(light), : len(light)]
    with axes_of(folder / "attention.svg", "A photo, and where the ViT looks") as axes:
        axes.imshow(np.hstack([shown, (shown * light[..., None]).astype(np.uint8)]))
        axes.set_axis_off()
