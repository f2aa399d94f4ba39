"""Confidence and thresholds, on synthetic rows whose true chance of being right is known."""

import numpy as np
import polars as pl
import pytest

from douane.components.families import Ranking
from douane.components.serving.model import Guess, Manifest
from douane.components.serving.transcriber import Transcriber
from douane.components.settings import Inputs
from douane.components.training.calibration import CLUES, RISK, Curve, Sample, signals


def overconfident(rows, seed):
    draw = np.random.default_rng(seed)
    logits = draw.normal(2, 2, rows)
    chance, claimed = 1 / (1 + np.exp(-logits)), 1 / (1 + np.exp(-2 * logits - 1))
    probabilities = np.stack([claimed, (1 - claimed) / 2], axis=1).astype(np.float32)
    evidence = signals(Ranking(np.zeros((rows, 2), np.int32), probabilities), np.ones((rows, CLUES)))
    return Sample(evidence, draw.random(rows) < chance, np.arange(rows, dtype=np.uint64)), chance


def fit(sample):
    return Curve.fit(sample, np.ones(len(sample.correct), bool), 0.95)


def test_a_model_without_a_threshold_reports_no_accepted_rows():
    # One sure mistake spoils the whole holdout, and not the fold that lacks it.
    labels, sureness = ["wrong", *["right"] * 69], np.linspace(0.999, 0.99, 70)
    holdout = pl.DataFrame({"label": labels, "group": np.arange(70, dtype=np.uint64)})
    ranking = Ranking(np.zeros((70, 2), np.int32), np.column_stack([sureness, 1 - sureness]))
    guess = Guess(ranking, np.zeros((70, CLUES)), np.ones(70, bool), pl.Series([["text", "right"]] * 70))
    model = Transcriber(Manifest(family="any", inputs=Inputs(task="read"), precision=0.95), None)

    model.calibrate(holdout, guess)

    assert model.manifest.leaf.threshold is None
    assert set(model.assess_cross_fitted(holdout, guess)["status"]) == {"review"}


def test_confidence_is_the_chance_of_being_right():
    fresh, chance = overconfident(5000, seed=1)

    assert np.abs(fit(overconfident(3000, seed=0)[0]).confidence(fresh.signals) - chance).mean() < 0.02


@pytest.mark.parametrize(("rows", "share"), [(300, 0.1), (2000, 0.3)])
def test_the_promised_precision_is_seldom_missed(rows, share):
    fresh, chance = overconfident(20_000, seed=999)
    curves = [fit(overconfident(rows, seed)[0]) for seed in range(60)]
    accepted = [curve.accepts(curve.confidence(fresh.signals)) for curve in curves]

    assert np.mean([mask.any() and chance[mask].mean() < 0.95 for mask in accepted]) <= 1.5 * RISK
    assert np.mean(accepted) > share


def test_a_few_products_prove_nothing_however_many_rows_they_have():
    sample, _ = overconfident(2000, seed=0)
    all_right = np.ones(2000, bool)

    assert fit(Sample(sample.signals, all_right, sample.groups)).threshold is not None
    assert fit(Sample(sample.signals, all_right, sample.groups % 20)).threshold is None
