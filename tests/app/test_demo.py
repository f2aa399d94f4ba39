"""The demo, and the sample that it makes."""

import hashlib
import os
from pathlib import Path

import polars as pl
from ruamel.yaml import YAML

from douane.components.data.sample import write_sample


def test_without_a_network_the_demo_says_so_and_goes_on(site, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no-models")}
    offline.pop("HF_HUB_CACHE", None)
    site.root.mkdir()
    demo = site.spawn("demo", site.root, "--family", "linear", "--family", "hft-bert", env=offline)
    out, err = demo.communicate()

    assert demo.returncode == 0, err
    assert "Going on without hft-bert" in err
    assert "synthetic" in out
    status = site("status")
    assert status["models"][0]["champion"] == 2
    assert sorted(batch["status"] for batch in status["batches"]) == [*["accepted"] * 3, "quarantined"]
    assert set(pl.read_csv(site.root / "answers.csv")["status"]) == {"accepted", "review"}


def test_the_sample_is_what_data_dvc_pins(tmp_path):
    pinned = YAML().load(Path(__file__).parents[2] / "data.dvc")["outs"]

    made = {file.name: hashlib.md5(file.read_bytes()).hexdigest() for file in write_sample(tmp_path)}
    assert made == {Path(output["path"]).name: output["md5"] for output in pinned}
