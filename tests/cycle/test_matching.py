"""The task `match`, through the ordinary cycle."""

import random

import polars as pl
import pytest

from douane.components.tasks import TASKS
from tests.site import BRANDS, GOODS, Site

MATCH = ["--task", "match", "--left", "declared", "--right", "listed", "--label", "same"]


def pairs(count, seed=0):
    """Synthetic offers. One pair in four is of one model, whose number is spelled in two ways."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        words, number = draw.choice(list(GOODS.values())).split(), draw.randrange(1000, 8000)
        same = draw.random() < 0.25
        names = [" ".join(draw.sample(BRANDS, 2) + draw.sample(words, 3)) for _ in range(2)]
        other = number if same else number + draw.randrange(1, 999)
        rows.append((f"{names[0]} KX-{number}", f"{names[1].upper()} kx{other}", "Yes" if same else "no"))
    return pl.DataFrame(rows, ["declared", "listed", "same"], orient="row")


@pytest.fixture(scope="module")
def matcher(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("match") / "workspace")
    site.init(pairs(1500), *MATCH)
    assert site.retrain("--family", "overlap")["decision"] == "promoted"
    return site


def test_it_finds_the_matches_whichever_side_is_left(matcher):
    unseen = pairs(200, seed=1)

    answers = matcher.predict(unseen).drop("declared", "listed", "prediction_id")
    mirrored = matcher.predict(unseen.with_columns(declared="listed", listed="declared"))

    assert ((answers["predicted"] == "1") == (unseen["same"] == "Yes")).mean() > 0.97
    assert answers.equals(mirrored.select(answers.columns))
    assert matcher("evaluate", matcher.file(unseen))["metrics"]["f1"] > 0.95


def test_where_most_pairs_match_a_first_model_is_judged_by_accuracy(site, matcher):
    rows = pairs(3000)
    site.init(pl.concat([rows.filter(same="Yes"), rows.filter(same="no").head(300)]), *MATCH)

    outcome = site.retrain("--family", "overlap")

    assert outcome["decision"] == "promoted" and "F1" not in outcome["reason"]
    assert "by F1" in matcher.workspace.history().champion("same").reason
    assert site("audit", "verify")["ok"]


def test_a_pair_with_one_side_is_never_accepted(matcher):
    halves = pl.DataFrame({"declared": ["green tea KX-1234", None], "listed": [None, "green tea KX-1234"]})

    assert matcher.predict(halves)["status"].to_list() == ["review", "review"]


def test_mirrored_and_repeated_pairs_share_their_side_of_the_split():
    rows = pl.DataFrame(
        [("Green tea", "sencha"), ("sencha", "GREEN  TEA"), ("Green tea", "matcha")], ["a", "b"], orient="row"
    )
    task = TASKS["match"]

    first, mirrored, other = task.groups(rows.select(text=task.text([pl.col("a"), pl.col("b")])))

    assert first == mirrored != other


def test_a_label_that_is_no_verdict_is_named(site):
    site.init(pairs(50), *MATCH)

    _, out, err = site.attempt("ingest", site.file(pairs(50, seed=1).with_columns(same=pl.lit("perhaps"))))

    assert "neither 1 (the same goods) nor 0" in out + err


def search(site, asked, listed, *options):
    files = site.file(asked, "asked.csv"), "--catalogue", site.file(listed, "listed.csv")
    site("search", *files, "--out", site.files / "found.csv", *options)
    return pl.read_csv(site.files / "found.csv", infer_schema=False)


def test_search_puts_the_true_match_first(matcher):
    offers = pairs(2000, seed=2)
    asked = offers.with_row_index("row", offset=2).filter(same="Yes").head(40)

    found = search(matcher, asked.select("declared", "row"), offers.select("listed"), "--top", 3)

    first = found.filter(rank="1")
    assert found["rank"].to_list() == ["1", "2", "3"] * 40
    assert first["declared"].to_list() == asked["declared"].to_list()
    assert (first["catalogue_row"] == first["row"]).mean() >= 0.85
    assert (first["predicted"] == "1").mean() > 0.95
    assert matcher("audit", "lineage", first["prediction_id"][0])["version"] == 1


def test_search_keeps_a_row_that_finds_nothing_and_takes_text_as_text(matcher):
    asked = pl.DataFrame({"item": ["zebra", None, 'terms:* OR "绿茶 (', "=SUM(1)"], "n": [1, 2, 3, 4]})
    listed = pl.DataFrame({"name": ["袋装绿茶", "=sum(2)", None], "row": ["a", "b", "c"]})

    found = search(matcher, asked, listed, "--text", "item", "--catalogue-text", "name")

    assert found["catalogue_name"].to_list() == [None, None, "袋装绿茶", "'=sum(2)"]
    assert found["catalogue_row_input"].to_list() == [None, None, "a", "b"]
    assert found["status"][:2].to_list() == ["review", "review"]
    assert search(
        matcher, asked.clear(), listed.clear(), "--text", "item", "--catalogue-text", "name"
    ).is_empty()


def test_search_follows_a_catalogue_that_changes(matcher):
    asked = pl.DataFrame({"declared": ["green tea KX-1234"]})

    for listed in ["saw", "green tea kx1234"], ["green tea kx1234", "saw"]:
        assert (
            search(matcher, asked, pl.DataFrame({"listed": listed}))["catalogue_listed"][0]
            == "green tea kx1234"
        )


def test_search_refuses_what_it_cannot_do(matcher, trained_once):
    file, other = matcher.file(pairs(5)), matcher.file(pairs(5), "other.csv")
    arguments = "search", file, "--catalogue", other, "--out"

    assert "would overwrite" in matcher.refusal(*arguments, other)
    assert "listed" in matcher.refusal(*arguments, matcher.files / "out.csv", "--catalogue-text", "listd")
    assert "task match" in trained_once.refusal(*arguments, matcher.files / "out.csv")
