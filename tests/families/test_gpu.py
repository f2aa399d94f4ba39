"""Networks that are trained on a GPU, and then served without one."""

from dataclasses import replace

import polars as pl
import pytest
import torch
from PIL import Image

from douane.components.families import find_family
from douane.components.families.certificate_ocr import CertificateOcr
from douane.components.families.hft_bert import HftBert, HftBertSettings
from douane.components.families.hft_cnn import HftCnn, HftCnnSettings
from douane.components.families.wwv_forest import WwvForest
from douane.components.training import runner
from tests.documents.transcripts import odd_lines, share_right
from tests.families.goods import (
    NEW_LEAF,
    PATHS,
    accuracy,
    context_in,
    dataset_of,
    goods,
    reloaded,
    tiny_encoder,
)
from tests.families.test_contract import SMALL, TASKS
from tests.tiny_vision import save_tiny_vit
from tests.training.lessons import PLAN, Halves, prune

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def on_gpu(folder, **options):
    return replace(context_in(folder, **options), accelerator="cuda")


@pytest.mark.parametrize("architecture", ["bert", "deberta-v2"])
def test_hft_bert_learns_and_goes_on_from_its_parent(architecture, tmp_path):
    settings = HftBertSettings(encoder=tiny_encoder(tmp_path / "encoder", architecture), epochs=6)
    old, paths = goods(320), [*PATHS, NEW_LEAF]
    parent = reloaded(HftBert.fit(dataset_of(old), settings, on_gpu(tmp_path / "old")), tmp_path / "parent")
    context = on_gpu(tmp_path / "new", parent=parent, parent_groups=frozenset(old["group"]))

    heir = HftBert.fit(dataset_of(old.vstack(goods(90, paths, seed=3))), settings, context)

    assert accuracy(parent, goods(80, seed=2)) > 0.9
    assert accuracy(heir, goods(90, paths, seed=2)) > 0.9


def test_hft_cnn_learns(tmp_path):
    settings = HftCnnSettings(vector_size=16, filters=16, epochs=3)

    model = reloaded(HftCnn.fit(dataset_of(goods(320)), settings, on_gpu(tmp_path)), tmp_path / "model")

    assert accuracy(model, goods(80, seed=2)) > 0.9


def test_wwv_forest_learns_from_photos(tmp_path):
    rows = goods(320)
    for number, label in enumerate(rows["label"].unique().sort()):
        Image.new("RGB", (32, 32), tuple(255 * int(bit) for bit in f"{number:03b}")).save(
            tmp_path / label, "PNG"
        )
    rows = rows.with_columns(text=pl.lit(""), image=f"{tmp_path}/" + pl.col("label"))
    settings = WwvForest.Settings(vision=save_tiny_vit(tmp_path / "vit"), trees=9, max_layers=1)

    model = WwvForest.fit(dataset_of(rows[:240], rows[240:280]), settings, on_gpu(tmp_path))

    assert accuracy(reloaded(model, tmp_path / "model"), rows[280:]) > 0.9


def test_certificate_ocr_learns_a_new_spelling(tmp_path):
    rows = odd_lines(tmp_path)
    settings = CertificateOcr.Settings(rendered_rows=0, epochs=20, learning_rate=2e-3)

    model = CertificateOcr.fit(dataset_of(rows[:110], rows[110:130]), settings, on_gpu(tmp_path, task="read"))

    assert share_right(model.predict(rows[130:]).texts, rows[130:]) > 0.85


@pytest.mark.parametrize("name", ["cross-encoder", "capsule-bigru", "g-caps", "cnn-bigru-crf", "ugc-fusion"])
def test_the_other_networks_learn(name, tmp_path):
    family = find_family(name)
    dataset, unseen = TASKS[family.tasks[0]]

    model = family.fit(
        dataset, family.Settings(**SMALL[name](tmp_path)), on_gpu(tmp_path, task=family.tasks[0])
    )

    assert accuracy(reloaded(model, tmp_path / "model"), unseen) > 0.9


def test_an_interrupted_fit_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    resumed = Halves()

    with pytest.raises(TimeoutError):
        runner.train(Halves(), PLAN, on_gpu(tmp_path, report=prune))
    runner.train(resumed, PLAN, on_gpu(tmp_path))

    assert 0 < resumed.batches < 30
    assert resumed.validate() > 0.9
