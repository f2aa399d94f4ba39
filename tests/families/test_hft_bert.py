import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from transformers import AutoModel

from douane.components.errors import UnavailableError
from douane.components.families import Dataset
from douane.components.families.hft_bert import HftBert, HftBertSettings, starts
from douane.components.families.hft_bert.network import PackedEncoder
from douane.components.features.pretrained import fetch
from douane.components.files import hash_file
from douane.components.training import encoders
from douane.components.training.text_networks import Texts, TokenVectors
from tests.families.goods import NEW_LEAF, accuracy, context_in, dataset_of, goods, reloaded, tiny_encoder

TRAIN, UNSEEN = goods(320), goods(80, seed=2)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return HftBertSettings(encoder=tiny_encoder(tmp_path_factory.mktemp("encoder")), epochs=4)


@pytest.fixture(scope="module")
def model(settings, tmp_path_factory):
    return HftBert.fit(dataset_of(TRAIN), settings, context_in(tmp_path_factory.mktemp("fit")))


def changed(settings, **changes):
    return settings.model_copy(update=changes)


def test_it_learns_level_by_level_and_records_its_weights(model, settings):
    assert accuracy(model, UNSEEN) > 0.95
    assert {"level1", "level2", "leaves"} <= model.provenance.steps.keys()
    weights = Path(settings.encoder, "model.safetensors")
    assert model.provenance.pretrained == {settings.encoder: hash_file(weights)}


def test_flat_skips_the_upper_levels_and_fewer_layers_can_be_kept(settings, tmp_path):
    flat = HftBert.fit(dataset_of(TRAIN), changed(settings, flat=True, layers=1), context_in(tmp_path))
    assert not any(name.startswith("level") for name in flat.provenance.steps)
    assert not any("layer.1" in name for name in flat.weights)
    assert accuracy(flat, UNSEEN) > 0.9


def test_an_int8_answer_does_not_depend_on_its_batch(model):
    assert model.provenance.steps["int8"]
    rows = pl.DataFrame({"text": [*UNSEEN["text"], "", "茶" * 100_000]})
    alone = [model.predict(rows[row : row + 1]).probabilities for row in range(len(rows))]
    np.testing.assert_allclose(np.vstack(alone), model.predict(rows).probabilities, atol=1e-5)
    assert model.predict(rows.clear()).classes.shape == (0, 8)


def test_int8_is_refused_where_it_costs_accuracy(model, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("douane.components.training.transformer.INT8_TOLERANCE", -1)
    exact = HftBert.fit(dataset_of(TRAIN), settings, context_in(tmp_path))
    assert b"MatMulInteger" in model.served.graph
    assert b"MatMulInteger" not in exact.served.graph


def test_a_saved_model_predicts_without_torch(model, tmp_path):
    model.save(tmp_path)
    script = f"""
import pathlib, sys, polars
sys.modules.update(torch=None, transformers=None, lightning=None)
from douane.components.families.hft_bert import HftBert
model = HftBert.load(pathlib.Path({str(tmp_path)!r}))
print(model.classes[model.predict(polars.DataFrame({{"text": ["fresh tea"]}})).classes[0, 0]])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "food > drink > tea\n"


def test_a_warm_start_learns_a_new_class_and_keeps_the_old(model, settings, tmp_path):
    parent, new = reloaded(model, tmp_path / "parent"), goods(24, [NEW_LEAF], seed=3)
    context = context_in(tmp_path, parent=parent, parent_groups=frozenset(TRAIN["group"]))
    validation = pl.concat([goods(80, seed=1), goods(10, [NEW_LEAF], seed=4)])
    child = HftBert.fit(dataset_of(pl.concat([TRAIN, new]), validation), settings, context)
    assert child.provenance.from_parent
    assert child.provenance.pretrained == model.provenance.pretrained
    assert accuracy(child, goods(20, [NEW_LEAF], seed=5)) > 0.9
    assert accuracy(child, UNSEEN) > 0.95


def test_a_warm_start_does_not_take_descriptions_for_new_rows(model, settings, tmp_path):
    def steps(descriptions, folder):
        context = context_in(folder, parent=model, parent_groups=frozenset(TRAIN["group"]))
        dataset = Dataset(TRAIN, TRAIN.clear(), descriptions)
        return HftBert.fit(dataset, settings, context).provenance.steps["leaves"]

    assert steps(goods(200, seed=7), tmp_path / "with") == steps(TRAIN.clear(), tmp_path / "without")


@pytest.mark.parametrize("changes", [{"flat": True}, {"layers": 1}, {"epochs": 13}])
def test_an_unsuitable_parent_is_not_used(model, settings, tmp_path, changes):
    context = context_in(tmp_path, parent=model)
    assert starts.choose_start(dataset_of(TRAIN), settings, context).origin is model
    context = context_in(tmp_path / "other", parent=model)
    assert starts.choose_start(dataset_of(TRAIN), changed(settings, **changes), context).origin is not model


def test_a_fit_with_no_time_is_repeated_exactly(settings, tmp_path):
    hurried = HftBert.fit(dataset_of(TRAIN), settings, context_in(tmp_path, deadline=time.time()))
    assert hurried.provenance.steps["leaves"] == 1
    again = HftBert.fit(
        dataset_of(TRAIN), settings, context_in(tmp_path / "again", steps=hurried.provenance.steps)
    )
    np.testing.assert_array_equal(again.predict(UNSEEN).probabilities, hurried.predict(UNSEEN).probabilities)


def test_uneven_paths_and_descriptions_are_learned_without_validation_rows(settings, tmp_path):
    short = goods(40, [["rivet"]], seed=6)
    ancestors = goods(4, [["food", "fruit"]]).with_columns(label=pl.lit(None, pl.String))
    dataset = Dataset(pl.concat([TRAIN, short]), TRAIN.clear(), ancestors)
    model = HftBert.fit(dataset, settings, context_in(tmp_path))
    assert set(model.classes) == {*TRAIN["label"], "rivet"}
    assert accuracy(model, short) > 0.9


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "mpnet"])
def test_a_packed_row_is_encoded_as_it_is_alone(architecture, tmp_path):
    network = AutoModel.from_pretrained(tiny_encoder(tmp_path, architecture))
    rows = [np.arange(5, 5 + length) for length in (3, 40, 1, 17, 9, 30)]
    table = network.get_input_embeddings().weight.detach().numpy()
    with torch.no_grad():
        alone = [network(torch.tensor(row)[None]).last_hidden_state.mean(dim=1) for row in rows]
        packed = PackedEncoder(network, TokenVectors(table, [Texts(TRAIN, rows)]))(rows)
    torch.testing.assert_close(packed, torch.cat(alone))


@pytest.mark.parametrize(
    ("text", "seconds", "encoder"),
    [
        ("green tea in bags", 1e9, encoders.SMALL_ENGLISH),
        ("袋装绿茶", 1e9, "google-bert/bert-base-chinese"),
        ("袋装绿茶", 0, encoders.SMALL_MULTILINGUAL),
        ("зелёный чай", 1e9, encoders.SMALL_MULTILINGUAL),
    ],
)
def test_the_default_encoder_suits_the_script_and_the_time(text, seconds, encoder, tmp_path, monkeypatch):
    folder = tiny_encoder(tmp_path / "encoder")
    monkeypatch.setattr(encoders, "fetch", lambda name: fetch(folder)._replace(name=name))
    dataset = dataset_of(TRAIN.with_columns(text=pl.lit(text)))
    context = context_in(tmp_path, deadline=time.time() + seconds)
    assert starts.choose_start(dataset, HftBertSettings(), context).origin.name == encoder


def test_without_the_weights_it_says_so(tmp_path):
    with pytest.raises(UnavailableError, match="name a folder"):
        HftBert.fit(dataset_of(TRAIN), HftBertSettings(encoder="/no/such/folder"), context_in(tmp_path))


def test_a_pretrained_encoder_knows_words_that_the_rows_lack(tmp_path):
    try:
        fetch(encoders.SMALL_ENGLISH)
    except UnavailableError as error:
        pytest.skip(str(error))
    model = HftBert.fit(dataset_of(goods(64)), HftBertSettings(epochs=1, flat=True), context_in(tmp_path))
    best = model.predict(pl.DataFrame({"text": ["espresso", "dagger blade"]})).classes[:, 0]
    assert [model.classes[position] for position in best] == [
        "food > drink > coffee",
        "tools > cutting > knife",
    ]
