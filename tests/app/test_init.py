"""Making a workspace, and mistakes in its settings."""

from importlib.metadata import version

import polars as pl
import pytest

from tests.site import GOODS, declarations


@pytest.mark.parametrize(
    "leak",
    [pl.format("see tariff {}", pl.col("code")), pl.col("code").replace_strict(GOODS)],
    ids=["contains the label", "words the label"],
)
def test_init_warns_of_a_column_that_gives_the_label_away(site, leak):
    rows = declarations(200).with_columns(remark=leak)
    [warning] = site.init(rows, "--text", "text", "--text", "remark", "--label", "code", "--taxonomy", "hs")[
        "warnings"
    ]

    assert warning.startswith("'remark' gives 'code' away")


def test_init_with_a_wrong_column_names_the_right_one_and_makes_nothing(site):
    first = site.file(declarations(5))

    assert "'text'" in site.refusal("init", site.root, "--from", first, "--text", "texte", "--label", "code")
    assert not site.root.exists()


def test_init_never_overwrites_a_workspace(site):
    site.init(declarations(5))
    again = ["init", site.root, "--from", site.files / "first.csv", "--text", "id", "--label", "code"]

    assert "already has douane.toml" in site.refusal(*again)


def test_odd_column_names_stay_text_in_the_settings(site):
    odd = 'goods "a"\\b = {c}'
    site.init(
        declarations(5).rename({"text": odd, "code": "商品 编码"}), "--text", odd, "--label", "商品 编码"
    )

    assert site.workspace.settings.models["商品_编码"].text == [odd]


def test_a_national_tariff_gives_longer_codes(site):
    national = {
        code + suffix: words for (code, words), suffix in zip(GOODS.items(), ["10", "90"] * 4, strict=True)
    }
    tariff = site.file(
        pl.DataFrame({"code": list(national), "description": list(national.values())}), "tariff.csv"
    )
    rows = declarations(1000, goods=national).with_columns(pl.col("code") + "00")
    site.init(rows, "--text", "text", "--label", "code", "--taxonomy", tariff, "--digits", 8)
    site.retrain()
    tariff.unlink()

    assert site.predict(pl.DataFrame({"text": ["frozen pork belly"]}))["predicted"][0] == "02032910"


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("# precision = 0.95", "precison = 0.9", "Did you mean 'precision'?"),
        ("# precision = 0.95", "precision = 95", "models.code.precision"),
        ('# families = ["linear"]', 'families = ["liner"]', "Did you mean 'linear'?"),
        ('# budget = "30m"', 'budget = "soon"', "not a duration"),
        ("[models.code.gate]", "[models.code.settings.linear]\nepoch = 3", "Did you mean 'epochs'?"),
        ('text = ["text"]', 'text = ["text", "id"]', "another name"),
        ("[training]", "[training", "not valid TOML"),
        ("digits = 6", "digits\xa0= 6", "no-break spaces"),
        ('# budget = "30m"', 'accelerator = "cdua"', "Did you mean 'cuda'?"),
        ("[training]", '[operations]\ntimezone = "Europe/Brussel"\n[training]', "'Europe/Brussels'?"),
    ],
)
def test_a_mistake_in_the_settings_is_named_before_any_work(trained, old, new, hint):
    trained.configure(old, new)

    assert hint in trained.refusal("retrain")


def test_the_release_is_printed_without_a_workspace(site):
    assert site.attempt("--version")[:2] == (0, f"douane {version('douane')}\n")


def test_commands_outside_a_workspace_or_before_a_champion_say_what_to_do(site):
    assert "douane init" in site.refusal("status")
    site.init(declarations(5))
    assert "douane retrain" in site.refusal("evaluate", site.files / "first.csv")
