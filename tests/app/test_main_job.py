"""A file of declarations goes in; a promoted model and predictions come out."""

import json
import subprocess
import sys

import openpyxl
import polars as pl
import pytest

from tests.site import GOODS, declarations


def test_the_first_retrain_makes_a_champion_that_answers_new_rows(trained_once):
    rows = declarations(200, seed=9)
    answers = trained_once.predict(rows)

    assert answers.select(rows.columns).equals(rows)
    assert (answers["predicted"] == rows["code"]).mean() > 0.98
    assert (answers["status"] == "accepted").mean() > 0.9
    assert set(answers["model_version"]) == {"1"}
    assert answers["predicted_2"].ne(answers["predicted"]).all()


def test_a_retrain_with_nothing_new_and_a_small_ingest_read_no_old_batch(trained):
    [old] = trained.root.glob("data/*/*/rows.parquet")
    old.write_bytes(b"damaged")

    assert trained.retrain()["decision"] == "unchanged"
    assert trained("ingest", trained.file(declarations(50, seed=1)))[0]["status"] == "accepted"
    assert "has been changed" in trained.refusal("retrain", code=1)
    assert "has been changed" in trained.refusal("audit", "lineage", "D0-1", code=1)


def test_only_new_rows_train_again(trained):
    assert trained.retrain()["decision"] == "unchanged"

    trained.deliver(declarations(2000).reverse(), "the-same-rows.csv")
    assert trained.retrain()["decision"] == "unchanged"

    trained.deliver(declarations(300, seed=1), "new-rows.csv")
    outcome = trained.retrain()
    assert (outcome["decision"], outcome["version"], outcome["family"]) == ("promoted", 2, "linear")
    assert trained.model()["champion"] == 2
    assert not list((trained.root / "inbox").iterdir())


def test_the_same_rows_and_seed_give_the_same_model(trained):
    trained.retrain("--force")

    first, second = trained.workspace.history().models["code"].versions.values()
    assert first.model_sha256 == second.model_sha256


def test_every_input_row_gets_an_answer_and_meaningless_ones_go_to_review(trained_once):
    texts = [
        "roasted coffee beans",
        None,
        "  ",
        "parts",
        "Gift",
        "12345",
        "Шоколадные конфеты",
        "green tea bags",
    ]
    answers = trained_once.predict(pl.DataFrame({"line": range(len(texts)), "text": texts}))

    assert answers["status"].to_list() == ["accepted", *["review"] * 6, "accepted"]
    assert answers["predicted"].null_count() == 0


def test_a_file_without_rows_gives_a_header(trained_once):
    answers = trained_once.predict(declarations(1).clear())

    assert answers.is_empty()
    assert {"text", "predicted", "status"} <= set(answers.columns)


def test_an_input_column_with_an_answers_name_is_kept(trained_once):
    answers = trained_once.predict(pl.DataFrame({"text": ["green tea bags"], "status": ["filed"]}))

    assert answers.select("status_input", "status").row(0) == ("filed", "accepted")


def test_a_formula_stays_text_in_a_workbook(trained_once, tmp_path):
    questions = trained_once.file(pl.DataFrame({"text": ["=1+1 green tea"]}))
    trained_once("predict", questions, "--out", tmp_path / "answers.xlsx")

    cell = openpyxl.load_workbook(tmp_path / "answers.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1 green tea", "s")


def test_predict_never_overwrites_its_input(trained_once):
    questions = trained_once.file(declarations(3))

    assert "overwrite" in trained_once.refusal("predict", questions, "--out", questions)


def test_precedents_name_their_file_and_row(trained_once):
    known = declarations(2000).row(41, named=True)
    answers = trained_once.predict(pl.DataFrame({"text": [known["text"], "zzz"]}), "--precedents", 2)

    assert answers["precedent_1"][0] == f"{known['code']}: {known['text']} (first.csv, row 43)"
    assert answers["precedent_2"][0].startswith(known["code"])
    assert answers["precedent_1"][1] is None


def test_evaluate_scores_seen_and_unseen_goods_apart(trained_once):
    mislabelled = declarations(100, seed=7).with_columns(
        text=pl.col("text") + " novel", code=pl.lit("010121")
    )
    result = trained_once(
        "evaluate", trained_once.file(pl.concat([declarations(2000).head(300), mislabelled]))
    )

    assert result["metrics"]["rows"] == result["seen"]["rows"] + result["unseen"]["rows"] == 400
    assert result["seen"]["accuracy"] == 1
    assert result["unseen"]["accuracy"] < 0.4
    assert {"labels", "precision"} <= set(result["drifted"])


def test_each_label_gets_a_model_and_a_path_is_joined(site):
    rows = declarations(1200).with_columns(
        section=pl.when(pl.col("code") < "1").then(pl.lit("食品")).otherwise(pl.lit("공산품")),
        kind=pl.col("code").replace_strict({code: words.split()[1] for code, words in GOODS.items()}),
    )
    site.init(rows, "--text", "text", "--label", "section,kind", "--label", "code", "--taxonomy", "hs")

    assert [(outcome["model"], outcome["decision"]) for outcome in site("retrain")] == [
        ("kind", "promoted"),
        ("code", "promoted"),
    ]
    question = pl.DataFrame({"text": ["frozen pork belly"]})
    assert site.predict(question, "--model", "kind")["predicted"][0] == "食品 > pork"
    assert site.predict(question, "--model", "code")["predicted"][0] == "020329"
    assert "--model" in site.refusal("evaluate", site.file(rows))


def test_a_model_added_later_learns_from_the_earlier_batches(trained):
    with (trained.root / "douane.toml").open("a") as settings:
        settings.write('\n[models.plain]\ntext = "text"\nlabel = "code"\ntrials = 1\n')

    assert [outcome["decision"] for outcome in trained("retrain")] == ["unchanged", "promoted"]


def test_a_code_outside_the_nomenclature_is_never_predicted(site):
    rows = declarations(1500, goods=GOODS | {"980100": "returned personal effects household removal"})
    site.init(rows)
    site.retrain()

    answers = site.predict(rows)
    assert "980100" not in {*answers["predicted"], *answers["predicted_2"], *answers["predicted_3"]}


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        (["status"], {"polars", "numpy", "mlflow", "prefect", "dvc", "torch"}),
        (["predict", "rows.csv", "--out", "out.csv"], {"torch", "prefect", "great_expectations", "mlflow"}),
    ],
)
def test_light_commands_load_no_heavy_library(trained_once, command, unwanted):
    trained_once.file(declarations(3))
    script = (
        "import atexit, json, sys; from douane.app.cli import main;"
        "atexit.register(lambda: print(json.dumps(list(sys.modules)))); main()"
    )
    arguments = [sys.executable, "-c", script, "-C", trained_once.root, *command]
    ran = subprocess.run(arguments, cwd=trained_once.files, capture_output=True, text=True, check=True)

    assert not unwanted & set(json.loads(ran.stdout.splitlines()[-1]))
