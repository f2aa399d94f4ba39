"""What `Family` promises, checked for every installed family that classifies."""

from importlib.metadata import entry_points

import numpy as np
import polars as pl
import pytest

from douane.components.families import RANKS, find_family
from tests.families.goods import accuracy, context_in, dataset_of, goods, reloaded, tiny_encoder

DATASET, UNSEEN = dataset_of(goods(320)), goods(80, seed=2)
# A family that is not named here is tested with its defaults.
SMALL = {
    "hft-bert": lambda folder: {"encoder": tiny_encoder(folder / "encoder"), "epochs": 4},
    "hft-cnn": lambda folder: {"vector_size": 16, "filters": 16, "epochs": 3},
    "wwv-forest": lambda folder: {"trees": 9, "vector_size": 16, "window_trials": 2, "max_layers": 2},
}
# Those that combine others need members that differ, and have tests of their own.
INSTALLED = {name: find_family(name) for name in sorted(entry_points(group="douane.families").names)}
NAMES = [name for name, family in INSTALLED.items() if "classify" in family.tasks and not family.combines]


@pytest.fixture(scope="module", params=NAMES)
def fit(request, tmp_path_factory):
    family = find_family(request.param)
    settings = family.Settings(
        **SMALL.get(request.param, lambda folder: {})(tmp_path_factory.mktemp("settings"))
    )
    return lambda **context: family.fit(
        DATASET, settings, context_in(tmp_path_factory.mktemp("fit"), **context)
    )


@pytest.fixture(scope="module")
def model(fit):
    return fit()


def assert_alike(one, other):
    np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-4)
    np.testing.assert_array_equal(one.classes[:, 0], other.classes[:, 0])


def test_it_learns_the_labels_of_its_dataset(model):
    assert set(model.classes) == set(DATASET.train["label"])
    assert accuracy(model, UNSEEN) > 0.9


def test_a_ranking_is_sorted_probabilities_for_any_text(model):
    for texts in ([], ["", "茶", "=1+1", "tea " * 10_000]):
        classes, probabilities = model.predict(pl.DataFrame({"text": texts}, {"text": pl.String}))

        assert classes.shape == probabilities.shape == (len(texts), min(RANKS, len(model.classes)))
        assert (np.diff(probabilities) <= 0).all()
        assert (probabilities >= 0).all()
        assert (probabilities.sum(axis=1) <= 1.001).all()


def test_a_row_is_answered_alike_in_any_company(model):
    whole = model.predict(UNSEEN)
    for rows in ([7], list(range(80))[::-1]):
        assert_alike(model.predict(UNSEEN[rows]), whole._make(part[rows] for part in whole))


def test_the_recorded_steps_repeat_the_fit(fit, model):
    assert_alike(fit(steps=model.provenance.steps).predict(UNSEEN), model.predict(UNSEEN))


def test_it_is_saved_whole_and_without_pickle(model, tmp_path):
    assert_alike(reloaded(model, tmp_path / "saved").predict(UNSEEN), model.predict(UNSEEN))

    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert file.suffix in (".json", ".npy", ".npz", ".safetensors", ".onnx")
        if file.suffix == ".npy":
            np.load(file, allow_pickle=False)
