"""The family in docs/families/writing.md, installed from outside."""

import re
from pathlib import Path

import polars as pl

from tests.site import declarations

PAGE = Path(__file__).parents[2] / "docs" / "families" / "writing.md"


def test_the_documented_family_becomes_a_champion(site, tmp_path, monkeypatch):
    code, entry_point = re.findall(r"```\w+\n(.*?)```", PAGE.read_text(), re.DOTALL)
    installed = tmp_path / "packages" / "word_votes-1.dist-info"
    installed.mkdir(parents=True)
    (installed.parent / "word_votes.py").write_text(code)
    (installed / "METADATA").write_text("Name: word-votes\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(
        "[douane.families]\n" + entry_point.splitlines()[-1].replace('"', "")
    )
    monkeypatch.syspath_prepend(installed.parent)
    site.init(declarations(1000))

    outcome = site.retrain("--family", "word-votes")

    assert (outcome["decision"], outcome["family"]) == ("promoted", "word-votes")
    assert site.predict(pl.DataFrame({"text": ["espresso beans"]}))["predicted"][0] == "090121"
