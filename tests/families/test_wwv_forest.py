"""The family as a whole, on synthetic rows."""

import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from PIL import Image

from douane.components.errors import InputError, UnavailableError
from douane.components.families.base import Context, Dataset
from douane.components.families.wwv_forest import Settings, WwvForest
from tests.tiny_vision import save_tiny_vit

SMALL = {"trees": 9, "vector_size": 16, "window_trials": 2, "max_layers": 2, "least_rows": 20}
NOUNS = ["连衣裙", "台灯", "手表", "$tea$ <b>"]


def rows_of(texts, labels, **columns):
    return pl.DataFrame(
        {"text": texts, "label": labels, "path": [[label] for label in labels], **columns}
    ).with_columns(group=pl.int_range(pl.len()).hash())


def split(rows):
    return Dataset(rows[: -len(rows) // 5], rows[-len(rows) // 5 :], rows.clear())


def fit(dataset, folder, settings=None, **context):
    return WwvForest.fit(dataset, Settings(**SMALL | (settings or {})), Context(folder, folder, **context))


def accuracy(model, rows):
    return (np.array(model.classes)[model.predict(rows).classes[:, 0]] == rows["label"].to_numpy()).mean()


def same(one, other):
    return all(map(np.array_equal, one, other))


@pytest.fixture(scope="module")
def texts():
    random = np.random.default_rng(0)
    labels = [NOUNS[row % 4] for row in range(300)]
    return split(
        rows_of([f"brand{random.integers(20)} {name} w{random.integers(50)}" for name in labels], labels)
    )


@pytest.fixture(scope="module")
def photographed(tmp_path_factory):
    """The text names the article and the photo shows its colour. Every seventh row has no photo."""
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    texts, labels, images = [], [], []
    for row in range(400):
        noun, channel = NOUNS[row % 2], row // 2 % 2
        pixels = random.integers(0, 100, (24, 24, 3), np.uint8)
        pixels[..., channel] += 150
        Image.fromarray(pixels).save(folder / str(row), "PNG")
        texts.append(f"{noun} w{random.integers(9)}")
        labels.append(f"{noun} {channel}")
        images.append(str(folder / str(row)) if row % 7 else None)
    (folder / "1").write_text("broken")
    dataset = split(rows_of(texts, labels, image=images))
    settings = {"vision": save_tiny_vit(folder / "vit"), "projection_epochs": 4}
    return dataset, fit(dataset, folder, settings), folder, settings


@pytest.mark.parametrize("settings", [{}, {"scanning": True, "min_layers": 2, "balance": False}])
def test_it_learns_and_answers_alike_after_saving_and_in_any_batch(texts, tmp_path, settings):
    model = fit(texts, tmp_path, settings)
    assert accuracy(model, texts.validation) > 0.95
    (tmp_path / "model").mkdir()
    model.save(tmp_path / "model")
    loaded, whole = WwvForest.load(tmp_path / "model"), model.predict(texts.train)
    assert same(loaded.predict(texts.train), whole)
    assert same(loaded.predict(texts.train[200]), [part[200:201] for part in whole])
    assert loaded.predict(texts.train.clear()).classes.shape == (0, 4)


def test_a_fit_that_the_clock_cut_short_can_be_repeated(texts, tmp_path):
    hurried = fit(texts, tmp_path, deadline=0)
    assert (hurried.provenance.steps["layers"], hurried.provenance.steps["layer_0"]) == (1, 1)
    repeated = fit(texts, tmp_path, steps=hurried.provenance.steps)
    assert repeated.provenance == hurried.provenance
    assert same(repeated.predict(texts.train), hurried.predict(texts.train))


def test_a_full_fit_can_be_repeated_without_time(texts, tmp_path):
    full = fit(texts, tmp_path, {"scanning": True, "min_layers": 2})
    repeated = fit(
        texts, tmp_path, {"scanning": True, "min_layers": 2}, steps=full.provenance.steps, deadline=0
    )
    assert same(repeated.predict(texts.train), full.predict(texts.train))


def test_figures_hold_labels_as_text(texts, tmp_path):
    fit(texts, tmp_path)
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {
        "balance.svg",
        "vectors.svg",
        "window.svg",
    }
    assert set(NOUNS) <= set(ElementTree.parse(tmp_path / "figures" / "vectors.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("texts", "labels"),
    [(["green tea"], ["tea"]), (["", ""], ["tea", "pork"]), (["green tea", "frozen pork"], ["tea", "pork"])],
)
def test_the_smallest_data_still_give_a_model(texts, labels, tmp_path):
    rows = rows_of(texts, labels)
    model = fit(Dataset(rows, rows.clear(), rows.clear()), tmp_path, {"min_layers": 2})
    assert np.allclose(model.predict(rows).probabilities.sum(axis=1), 1)
    assert accuracy(model, rows) == (1 if texts[0] else 0.5)


def test_text_alone_loads_no_torch(texts, tmp_path):
    texts.train.with_columns(image=pl.lit(None, pl.String)).write_parquet(tmp_path / "rows")
    script = """
import sys, pathlib, polars
from douane.components.families import base, wwv_forest
rows, here = polars.read_parquet("rows"), pathlib.Path()
dataset = base.Dataset(rows, rows[:0], rows[:0])
wwv_forest.WwvForest.fit(dataset, wwv_forest.Settings(trees=3), base.Context(here, here))
assert not {"torch", "transformers", "onnxruntime"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_missing_word_list_is_named(texts, tmp_path):
    with pytest.raises(InputError, match=r"`synonyms`.*absent"):
        fit(texts, tmp_path, {"synonyms": str(tmp_path / "absent")})


def test_rows_without_a_complete_label_teach_nothing(texts, tmp_path):
    with pytest.raises(UnavailableError, match="complete label"):
        fit(replace(texts, train=texts.train.with_columns(label=None)), tmp_path)


@pytest.mark.parametrize("package", ["gensim", "rjieba"])
def test_a_missing_package_is_named_with_its_extra(package, texts, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UnavailableError, match=f"{package}.*`neural` extra"):
        fit(texts, tmp_path)


def test_text_and_photo_together_tell_what_neither_can(photographed):
    dataset, model, folder, _ = photographed
    shown = dataset.validation.drop_nulls("image")
    assert accuracy(model, shown) > 0.95
    assert accuracy(model, shown.with_columns(text=pl.lit(""))) < 0.75
    assert accuracy(model, shown.drop("image")) < 0.75
    assert (folder / "figures" / "rows" / "attention.svg").exists()
    assert list(model.provenance.pretrained) == [str(folder / "vit")]


def test_a_broken_or_missing_photo_leaves_the_text_to_answer(photographed):
    dataset, model, folder, _ = photographed
    rows = dataset.validation
    without = model.predict(rows.drop("image"))
    assert same(model.predict(rows.with_columns(image=pl.lit(str(folder / "1")))), without)
    assert [model.classes[best][:-2] for best in without.classes[:, 0]] == [
        name[:-2] for name in rows["label"]
    ]


def test_a_photo_model_is_repeatable_and_saved_whole(photographed, tmp_path):
    dataset, model, _, settings = photographed
    (tmp_path / "model").mkdir()
    fit(dataset, tmp_path, settings).save(tmp_path / "model")
    loaded, whole = WwvForest.load(tmp_path / "model"), model.predict(dataset.validation)
    assert same(loaded.predict(dataset.validation), whole)
    assert same(loaded.predict(dataset.validation[3]), [part[3:4] for part in whole])
