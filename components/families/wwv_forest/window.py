"""The optimal window mechanism: which Word2Vec window gives the best validation precision."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...features.algebra import class_centres
from ...training.pace import Pace
from .cascade import BLOCK
from .settings import LARGEST_WINDOW, SMALLEST_WINDOW, Settings
from .text import Corpus, TextEncoder

PAPER_WINDOW = 600
"""Taken where there are no validation rows to search with."""
FIRST_WINDOWS = (5, 50, 200, 600)
PROXY_WORDS = 300_000
SIDE_BY_SIDE = 2
"""Trials that run at one time. It is fixed, so that the result does not depend on the number of cores."""
TIME_SHARE = 0.25


class Scores(NamedTuple):
    """Means over the classes that occur among the true labels."""

    precision: float
    recall: float
    f1: float

    @classmethod
    def of(cls, truth: NDArray[Any], predicted: NDArray[Any]) -> "Scores":
        from sklearn.metrics import precision_recall_fscore_support

        found = precision_recall_fscore_support(
            truth, predicted, labels=np.unique(truth), average="macro", zero_division=0
        )
        return cls(*map(float, found[:3]))


class Proxy:
    """Scores a window cheaply: by the nearest class centre, on some of the classes.

    Classes are sampled rather than rows, because the best window depends on the length of the joined texts.
    """

    def __init__(self, train: Corpus, validation: Corpus, settings: Settings, seed: int) -> None:
        words = np.bincount(train.labels, [len(sentence) for sentence in train.sentences])
        order = np.random.default_rng(seed).permutation(len(words))
        # No class may use up the allowance alone: there would be nothing to tell it from.
        kept_share = np.minimum(1, PROXY_WORDS / 10 / np.maximum(words, 1))
        classes = order[np.cumsum((words * kept_share)[order]) <= PROXY_WORDS]
        kept = np.random.default_rng(seed).random(len(train.labels)) < kept_share[train.labels]
        self.train = train.take(np.flatnonzero(kept & np.isin(train.labels, classes)))
        self.validation = validation.take(np.flatnonzero(np.isin(validation.labels, classes)))
        self.settings, self.seed = settings, seed

    def score(self, window: int) -> Scores:
        encoder = TextEncoder.fit(self.train, window, self.settings, self.seed)
        classes, labels = np.unique(self.train.labels, return_inverse=True)
        centres = class_centres(encoder.encode(self.train.sentences), labels, len(classes))
        rows = encoder.encode(self.validation.sentences)
        nearest = [(rows[at : at + BLOCK] @ centres.T).argmax(axis=1) for at in range(0, len(rows), BLOCK)]
        return Scores.of(self.validation.labels, classes[np.concatenate(nearest)])


def choose_window(
    train: Corpus, validation: Corpus, settings: Settings, seed: int, pace: Pace
) -> tuple[int, dict[int, Scores]]:
    """The window, and the scores of those that were tried."""
    if settings.window:
        return settings.window, {}
    if pace.replay is not None:
        window, curve = pace.replay["window"], {}
    else:
        curve = search(Proxy(train, validation, settings, seed), settings.window_trials, seed, pace.deadline)
        window = max(sorted(curve), key=lambda tried: curve[tried].precision, default=PAPER_WINDOW)
    pace.steps["window"] = window
    return window, curve


def search(proxy: Proxy, trials: int, seed: int, deadline: float) -> dict[int, Scores]:
    import optuna

    curve: dict[int, Scores] = {}
    if not proxy.validation.sentences:
        return curve
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=len(FIRST_WINDOWS))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for window in FIRST_WINDOWS:
            study.enqueue_trial({"window": window})
        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            for done in Pace(deadline).count("rounds", -(-trials // SIDE_BY_SIDE), TIME_SHARE):
                asked = [study.ask() for _ in range(min(SIDE_BY_SIDE, trials - done * SIDE_BY_SIDE))]
                windows = [
                    trial.suggest_int("window", SMALLEST_WINDOW, LARGEST_WINDOW, log=True) for trial in asked
                ]
                new = sorted(set(windows) - set(curve))
                curve |= zip(new, pool.map(proxy.score, new), strict=True)
                for trial, window in zip(asked, windows, strict=True):
                    study.tell(trial, curve[window].precision)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return curve
