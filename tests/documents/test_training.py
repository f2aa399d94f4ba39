"""The task `read`: its families, and its way through the ordinary cycle."""

import json

import numpy as np
import polars as pl
import pytest

from douane.components.families import Dataset
from douane.components.families.certificate_ocr import CertificateOcr
from douane.components.features.recognition import pretrained_recogniser
from tests.documents.forms import ENTRIES, VALUES, form
from tests.documents.transcripts import lines, odd_lines, share_right
from tests.families.goods import context_in, reloaded


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return odd_lines(tmp_path_factory.mktemp("lines"))


@pytest.fixture(scope="module")
def fit(odd, tmp_path_factory):
    def fitted(steps=None, **settings):
        dataset = Dataset(odd[:110], odd[110:130], odd.clear())
        context = context_in(tmp_path_factory.mktemp("fit"), task="read", steps=steps)
        return CertificateOcr.fit(dataset, CertificateOcr.Settings(rendered_rows=0, **settings), context)

    return fitted


def test_it_learns_what_the_pretrained_recogniser_cannot_and_is_saved_whole(fit, odd, tmp_path):
    model, unseen = fit(epochs=20, learning_rate=2e-3), odd[130:]

    texts, certainties = reloaded(model, tmp_path / "saved").predict(unseen)

    assert share_right(texts, unseen) > 0.85
    assert share_right(pretrained_recogniser()[0].read_files(unseen).texts, unseen) < 0.75
    np.testing.assert_allclose(certainties, model.predict(unseen).certainties, atol=1e-5)
    assert set(model.recogniser.heads) == {"text", "number"}


@pytest.mark.parametrize("settings", [{"minimal_dictionary": True}, {"network": "crnn", "guided": False}])
def test_the_recorded_steps_repeat_a_fit_with_a_minimal_dictionary(fit, odd, settings):
    model = fit(epochs=1, **settings)

    again = fit(model.provenance.steps, epochs=1, **settings)

    assert again.recogniser.heads["number"] == model.recogniser.heads["number"]
    assert len(model.recogniser.heads["number"].alphabet) < 60
    assert len(model.predict(odd[:3]).texts) == 3


def test_a_reader_is_promoted_audited_and_then_reads_documents(site):
    rows = lines(site.files, range(400)).with_columns(pl.col("image").str.extract(r"[^/]+$", 0))
    site.init(rows, "--task", "read", "--image", "image", "--kind", "text", "--label", "label")
    site.configure(
        "[models.label.gate]",
        "[models.label.settings.certificate-ocr]\nrendered_rows = 0\nepochs = 1\n[models.label.gate]",
    )

    assert site.retrain()["decision"] == "promoted"

    assert share_right(site.predict(rows[:40].drop("label"))["predicted"], rows[:40]) > 0.85
    site(
        "template", "draft", form(site.files / "blank.pdf"), "--out", site.root / "templates" / "permit.toml"
    )
    [document] = site("read", form(site.files / "filled.pdf", ENTRIES), "--out", site.files / "read.csv")
    assert {name: found["value"] for name, found in document["fields"].items()} == VALUES
    lineage = site("audit", "lineage", document["fields"]["goods"]["prediction_id"])
    assert "rapidocr/" in json.dumps(lineage)
    site("audit", "verify")
