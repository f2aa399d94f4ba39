"""What each release stored, from synthetic declarations: a workspace without its keys and views, the
answers that it gave, and a bundle."""

import shutil
from pathlib import Path

import polars as pl
import pytest

from douane.components.cycle.plan import Plan
from douane.components.data.batches import outdated
from tests.site import Site


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.zip")), ids=lambda path: path.stem)
def released(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return Site(tmp_path / "workspace")


def test_its_champion_gives_the_same_answers(released, tmp_path):
    then = pl.read_csv(tmp_path / "answers.csv", infer_schema=False)

    now = released.predict(then.select("id", "text"))

    assert now.select(then.columns).drop("prediction_id").equals(then.drop("prediction_id"))
    assert released("audit", "lineage", then["prediction_id"][0])["version"] == 1


def test_its_records_hold_and_its_rows_are_read_as_they_were(released, tmp_path):
    assert released("audit", "verify")["problems"] == []
    assert released("audit", "verify", tmp_path / "bundle.zip")["problems"] == []
    assert released("audit", "reproduce", "code@1")["same_rows"]
    assert not Plan(released.workspace, "code").has_news()
    assert not outdated(released.workspace)
