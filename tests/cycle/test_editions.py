"""A new edition of the tariff, in which tea is renumbered, coffee is split and shoes are retired."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mlflow
from douane.components.cycle.adoption import Adoption, Change
from douane.components.data import split
from tests.service.running import ask, serving
from tests.shared import DATA, needs_shared_data
from tests.site import GOODS, declarations

TEA, COFFEE, SHOES, PORK = "090210", "090121", "640399", "020329"
CORRELATION = pl.DataFrame(
    [(TEA, "090215"), (COFFEE, COFFEE), (COFFEE, "090125"), (SHOES, None), (PORK, PORK)],
    ["was", "is"],
    orient="row",
)
QUESTIONS = pl.DataFrame({"text": [GOODS[code] for code in (TEA, COFFEE, SHOES, PORK)]})
BEFORE = [(code, "accepted") for code in (TEA, COFFEE, SHOES, PORK)]
AFTER = [("090215", "accepted"), (COFFEE, "review"), (SHOES, "review"), (PORK, "accepted")]
TODAY = datetime.now(UTC).date()


def edition(site, *options, starts=TODAY, old="was", new="is"):
    return (
        "edition",
        site.file(CORRELATION, "table.csv"),
        "--old",
        old,
        "--new",
        new,
        "--starts",
        starts,
        *options,
    )


def answers(site):
    return site.predict(QUESTIONS).select("predicted", "status").rows()


def test_a_preview_changes_nothing_and_an_edition_waits_for_its_day(trained):
    counts = dict(declarations(2000)["code"].value_counts().rows())

    preview = trained(*edition(trained))

    fates = [preview[fate] for fate in ("renumbered", "split", "retired")]
    assert fates == [{"codes": 1, "rows": counts[code]} for code in (TEA, COFFEE, SHOES)]
    assert answers(trained) == BEFORE
    assert "--old must name" in trained.refusal(*edition(trained, old="is", new="was"))

    trained(*edition(trained, "--yes", "--reason", "law", starts=TODAY + timedelta(2)))
    assert answers(trained) == BEFORE
    assert trained.retrain()["decision"] == "unchanged"


def test_no_expired_code_is_accepted_before_a_retrain_after_it_or_after_a_rollback(trained, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{trained.root}/mlflow.db")

    def everywhere():
        packaged = mlflow.pyfunc.load_model("models:/code@champion").predict(QUESTIONS.to_pandas())
        served = [(row["predicted"], row["status"]) for row in ask(client, *QUESTIONS["text"])]
        assert answers(trained) == served
        assert served == list(zip(packaged["predicted"], packaged["status"], strict=True))
        return served

    with serving(trained) as client:
        trained(*edition(trained, "--yes", "--reason", "law"))
        assert everywhere() == AFTER

        outcome = trained.retrain()
        assert outcome["decision"] == "promoted"
        assert "no worse" in outcome["reason"], "The champion is right too, once its codes are carried over."
        assert everywhere() == AFTER
        assert trained.predict(QUESTIONS)["candidates"].to_list() == [None, f"{COFFEE} | 090125", None, None]
        assert "stays" in trained.refusal(*edition(trained))
        assert trained("audit", "reproduce", "code@2")["reproduced"]

        trained("rollback", "code", "--reason", "doubts")
        assert everywhere() == AFTER
    assert trained("audit", "verify")["problems"] == []


def test_goods_under_a_split_code_are_accepted_again_once_people_have_decided(trained):
    trained(*edition(trained, "--yes", "--reason", "law"))
    coffee = declarations(2000).filter(code=COFFEE)
    late = declarations(200, seed=1).filter(code=TEA)
    trained.deliver(pl.concat([coffee.with_columns(code=pl.lit("090125")), late]), "recoded.csv")

    assert trained.retrain()["decision"] == "promoted"

    assert answers(trained)[:2] == [("090215", "accepted"), ("090125", "accepted")]


def test_a_successor_is_no_mistake_for_a_row_that_is_still_under_its_split_code(trained):
    trained(*edition(trained, "--yes", "--reason", "law"))
    coffee = declarations(2000).filter(code=COFFEE)
    taught = coffee.with_columns(split.groups(coffee["text"])).filter(~split.in_holdout(split.SHARE))
    trained.deliver(taught.drop("group").with_columns(code=pl.lit("090125")), "recoded.csv")

    outcome = trained.retrain()

    assert answers(trained)[1][0] == "090125"
    assert outcome["decision"] == "promoted"
    assert outcome["metrics"]["accuracy"] > 0.98


@needs_shared_data
def test_the_table_of_the_united_nations_is_read_as_published(site):
    table = DATA / "messy" / "un-hs2017-to-hs2012.xlsx"
    codes = pl.read_excel(table, sheet_id=2, has_header=False, infer_schema_length=0)[2:, 2].unique()
    tariff = site.file(pl.DataFrame({"code": [*codes, *(code + "00" for code in codes)]}), "2012.csv")
    rows = pl.DataFrame({"text": ["fish"], "code": ["030459"]})
    site.init(rows, "--text", "text", "--label", "code", "--taxonomy", tariff)

    successors = Adoption(site.workspace, "code", Change(table, "HS 2012", "HS 2017", TODAY)).successors

    assert successors["030459"] == ["030451", "030456", "030457", "030459"]
    assert "010121" not in successors


def test_national_lines_follow_their_subheading(site):
    def tariff(name, *codes):
        return site.file(pl.DataFrame({"code": codes}), name)

    old = tariff("old.csv", "09021010", "02032910", "02032990", "85171300")
    new = tariff("new.csv", "09021510", "02032910", "02032920", "85171300")
    site.init(declarations(20), "--text", "text", "--label", "code", "--taxonomy", old, "--digits", "8")
    table = site.file(CORRELATION.filter(pl.col("was").is_in([TEA, PORK])), "table.csv")

    successors = Adoption(site.workspace, "code", Change(table, "was", "is", TODAY, str(new))).successors

    assert successors == {"09021010": ["09021510"], "02032990": ["02032910", "02032920"]}
    with pytest.raises(Exception, match="Add --tariff"):
        Adoption(site.workspace, "code", Change(table, "was", "is", TODAY))
