"""How the cascade grows: scanning, then layers on out-of-fold class vectors while validation improves."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...features.algebra import class_centres
from ...features.blocks import cores
from ...features.forest import Forest, Matrix, grow_tree
from ...training.pace import Pace
from .cascade import NO_HEAD, Cascade, by_blocks
from .settings import Settings

FOLDS = 3
CODE_WIDTH = 32
"""A class vector over more classes than this is compressed to this many numbers."""
TARGET_WIDTH = 12
"""How many numbers describe a class to one tree."""
SCANNING_SHARE = 0.3


class Rows(NamedTuple):
    features: Matrix
    labels: NDArray[np.int32]
    """Positions among the classes. -1 for a validation row of a class that is not learned."""
    groups: NDArray[Any]


class Stage(NamedTuple):
    forests: list[Forest]
    voters: NDArray[np.bool_]
    """Trees x training rows: whether the tree of that number in each forest grew without the row's group."""


def grow_cascade(
    train: Rows,
    validation: Rows,
    settings: Settings,
    seed: int,
    pace: Pace,
    report: Callable[[int, float], None] = lambda layer, accuracy: None,
    head: Matrix = NO_HEAD,
) -> Cascade:
    """Without validation rows nothing says when to stop, so it grows `min_layers` layers."""
    random = np.random.default_rng(seed)
    cascade = Cascade([], [], _class_codes(train, random), head)
    grower = _Grower(train, cascade.codes, settings, random, pace)
    scanned = train.features
    if settings.scanning and (windows := _windows(scanned.shape[1], settings.grains)):
        stage = grower.grow("scanning", scanned, windows, settings.scanning_trees, SCANNING_SHARE)
        cascade = replace(cascade, scanners=stage.forests)
        scanned = _out_of_fold(cascade, scanned, scanned, stage)

    inputs, best = scanned, -1.0
    most = settings.max_layers if len(validation.labels) else settings.min_layers
    for depth in range(most if pace.replay is None else pace.replay["layers"]):
        started = time.time()
        everything = [slice(0, inputs.shape[1])] * settings.forest_pairs
        stage = grower.grow(f"layer_{depth}", inputs, everything, settings.trees, share=0.8)
        deeper = replace(cascade, layers=[*cascade.layers, stage.forests])
        right = deeper.predict(validation.features).classes[:, 0] == validation.labels
        if len(right):
            report(depth, float(right.mean()))
        if pace.replay is None and depth >= settings.min_layers and right.sum() <= best:
            break
        cascade, best = deeper, right.sum()
        if depth + 1 == most or (pace.replay is None and not pace.allows(1.5 * (time.time() - started))):
            break
        inputs = _out_of_fold(cascade, scanned, inputs, stage)
    pace.steps["layers"] = len(cascade.layers)
    pace.steps.pop(f"layer_{len(cascade.layers)}", None)
    return cascade


@dataclass
class _Grower:
    train: Rows
    codes: NDArray[np.float64]
    settings: Settings
    random: np.random.Generator
    pace: Pace

    def grow(self, name: str, inputs: Matrix, windows: Sequence[slice], trees: int, share: float) -> Stage:
        """A random and a completely random forest on each window of columns.

        Each round deals the groups into new folds, and gives every forest one tree without each fold.
        """
        features = np.asfortranarray(inputs)
        kinds = [(window, completely) for window in windows for completely in (False, True)]
        grown: list[list[Forest]] = [[] for _ in kinds]
        voters = []
        _, groups = np.unique(self.train.groups, return_inverse=True)
        with ThreadPoolExecutor(cores()) as pool:
            for _ in self.pace.count(name, -(-trees // FOLDS), share):
                folds = self.random.permutation(groups.max() + 1)[groups] % FOLDS
                left_out = [folds == fold for fold in range(FOLDS)]
                voters += left_out
                futures = [
                    [
                        pool.submit(
                            grow_tree,
                            features,
                            window,
                            self.train.labels,
                            self._targets(),
                            # With fewer groups than folds, a class could otherwise be in no tree.
                            ~rows | (groups.max() < FOLDS),
                            completely_random=completely,
                            min_split=self.settings.min_split,
                            seed=int(self.random.integers(2**31)),
                        )
                        for rows in left_out
                    ]
                    for window, completely in kinds
                ]
                for forest, new in zip(grown, futures, strict=True):
                    forest += [future.result() for future in new]
        return Stage([Forest.join(grown.pop(0)) for _ in kinds], np.array(voters))

    def _targets(self) -> NDArray[np.float64]:
        """The class codes as one tree sees them: along a few random directions."""
        width = self.codes.shape[1]
        if width <= TARGET_WIDTH:
            return self.codes
        directions, _ = np.linalg.qr(self.random.normal(size=(width, TARGET_WIDTH)))
        return np.asarray(self.codes @ directions, np.float64)


def _class_codes(train: Rows, random: np.random.Generator) -> NDArray[np.float64]:
    """One-hot for few classes. For many, the main axes of their centres, so that like classes lie near."""
    classes = train.labels.max() + 1
    if classes <= CODE_WIDTH:
        return np.eye(classes)
    centres = class_centres(train.features, train.labels, classes).astype(np.float64)
    centres -= centres.mean(axis=0)
    codes = centres @ np.linalg.svd(centres, full_matrices=False)[2][:CODE_WIDTH].T
    # Two classes with one centre must still differ.
    return np.asarray(codes + random.normal(scale=0.01, size=codes.shape))


def _windows(width: int, grains: Sequence[float]) -> list[slice]:
    """For each grain, windows of that share of the columns that overlap by about half."""
    windows = []
    for grain in grains:
        size = max(1, round(width * grain))
        starts = np.linspace(0, width - size, round(2 / grain) - 1).astype(int)
        windows += [slice(start, start + size) for start in starts]
    return windows


def _out_of_fold(cascade: Cascade, base: Matrix, inputs: Matrix, stage: Stage) -> Matrix:
    def extend(rows: slice) -> Matrix:
        return cascade.extend(base[rows], inputs[rows], stage.forests, stage.voters[:, rows])

    return np.concatenate(by_blocks(extend, len(base)))
