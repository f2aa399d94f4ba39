"""What `Family` promises, checked for every installed family that classifies or matches."""

import json
from importlib.metadata import entry_points

import numpy as np
import polars as pl
import pytest

from douane.components.errors import IntegrityError
from douane.components.families import RANKS, find_family
from tests.families.goods import (
    accuracy,
    context_in,
    dataset_of,
    goods,
    pairs_of,
    reloaded,
    tiny_encoder,
    tiny_parser,
)

TASKS = {
    "classify": (dataset_of(goods(320)), goods(80, seed=2)),
    "match": (dataset_of(pairs_of(800), pairs_of(80, seed=1)), pairs_of(80, seed=2)),
}
WORDS = {"vectors": "texts", "width": 32, "epochs": 3}
# A family that is not named here is tested with its defaults.
SMALL = {
    "hft-bert": lambda folder: {"encoder": tiny_encoder(folder / "encoder"), "epochs": 4},
    "hft-cnn": lambda folder: {"vector_size": 16, "filters": 16, "epochs": 3},
    "cross-encoder": lambda folder: {
        "encoder": tiny_encoder(folder / "encoder"),
        "learning_rate": 3e-3,
        "epochs": 10,
    },
    "capsule-bigru": lambda folder: WORDS | {"epochs": 6},
    "g-caps": lambda folder: WORDS,
    "cnn-bigru-crf": lambda folder: WORDS,
    "text-sgn": lambda folder: WORDS | {"parser": tiny_parser(folder / "parser")},
    "ugc-fusion": lambda folder: {"vectors": "texts", "width": 32},
    "wwv-forest": lambda folder: {"trees": 9, "vector_size": 16, "window_trials": 2, "max_layers": 2},
}
# Those that combine others need members that differ, and have tests of their own.
INSTALLED = {name: find_family(name) for name in sorted(entry_points(group="douane.families").names)}
NAMES = [name for name, family in INSTALLED.items() if family.tasks[0] in TASKS and not family.combines]


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def unseen(name):
    return TASKS[INSTALLED[name].tasks[0]][1]


@pytest.fixture(scope="module")
def fit(name, tmp_path_factory):
    family, task = INSTALLED[name], INSTALLED[name].tasks[0]
    settings = family.Settings(**SMALL.get(name, lambda folder: {})(tmp_path_factory.mktemp("settings")))
    return lambda **context: family.fit(
        TASKS[task][0], settings, context_in(tmp_path_factory.mktemp("fit"), task=task, **context)
    )


@pytest.fixture(scope="module")
def model(fit):
    return fit()


def assert_alike(one, other):
    np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-4)
    np.testing.assert_array_equal(one.classes[:, 0], other.classes[:, 0])


def test_it_learns_the_labels_of_its_dataset(model, unseen):
    assert set(model.classes) == set(unseen["label"])
    assert accuracy(model, unseen) > 0.9


def test_a_ranking_is_sorted_probabilities_for_any_text(model):
    for texts in ([], ["", "茶", "=1+1", "tea " * 10_000]):
        classes, probabilities = model.predict(pl.DataFrame({"text": texts}, {"text": pl.String}))

        assert classes.shape == probabilities.shape == (len(texts), min(RANKS, len(model.classes)))
        assert (np.diff(probabilities) <= 0).all()
        assert (probabilities >= 0).all()
        assert (probabilities.sum(axis=1) <= 1.001).all()


def test_a_row_is_answered_alike_in_any_company(model, unseen):
    whole = model.predict(unseen)
    for rows in ([7], list(range(80))[::-1]):
        assert_alike(model.predict(unseen[rows]), whole._make(part[rows] for part in whole))


def test_the_recorded_steps_repeat_the_fit(fit, model, unseen):
    assert_alike(fit(steps=model.provenance.steps).predict(unseen), model.predict(unseen))


def test_it_is_saved_whole_and_without_pickle(model, unseen, tmp_path):
    assert_alike(reloaded(model, tmp_path / "saved").predict(unseen), model.predict(unseen))

    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert file.suffix in (".json", ".npy", ".npz", ".safetensors", ".onnx")
        if file.suffix == ".npy":
            np.load(file, allow_pickle=False)


def test_a_later_format_is_refused_with_the_way_out(model, name, tmp_path):
    if not type(model).__module__.startswith("douane."):
        pytest.skip("an outside family numbers its formats as it likes")
    model.save(tmp_path)
    card = tmp_path / ("linear.json" if name == "linear" else "model.json")
    card.write_text(json.dumps(json.loads(card.read_bytes()) | {"format": 99}))

    with pytest.raises(IntegrityError, match="Upgrade douane"):
        type(model).load(tmp_path)
