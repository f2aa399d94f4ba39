import polars as pl
import pytest

from douane.components.data.hs import hs_descriptions
from douane.components.data.taxonomy import Taxonomy
from douane.components.errors import InputError
from tests.shared import DATA, needs_shared_data

TARIFF = """Number,Indent,Wording,Duty
0101,0,Live horses and asses:,
,1,Horses:,
0101.21.00,2,Purebred,Free
0101.21.00.10,3,Males,
0101.29.00,2,Other,20%
0101.30.00.00,1,Asses,Free
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "tariff.csv").write_text(content)
        return Taxonomy.load(tmp_path / "tariff.csv")

    return load


def test_hs_knows_its_nodes_and_trusts_national_digits():
    codes = pl.Series(["02", "0203", "020329", "0203299010", "030269", "98", "999999", "02032", None])
    assert Taxonomy.load("hs").knows(codes).to_list() == [True] * 4 + [False] * 5


@pytest.mark.parametrize(("digits", "leaves"), [(6, [False, True, True]), (10, [False, False, True])])
def test_hs_codes_are_complete_only_at_the_wanted_length(digits, leaves):
    hs = Taxonomy.load("hs")
    assert hs.is_leaf(pl.Series(["0203", "020329", "0203299010"]), digits).to_list() == leaves
    assert hs.describe(digits)["label"].count() == (5_612 if digits == 6 else 0)


def test_a_national_tariff_derives_its_ancestors_and_its_short_leaves(load):
    tariff = load(TARIFF)
    codes = pl.Series(["010121", "01012100", "01012900", "0101290055", "0101210020", None])
    assert tariff.knows(codes).to_list() == [True, True, True, True, False, False]
    assert tariff.is_leaf(codes[:4], 10).to_list() == [False, False, True, True]


def test_other_is_described_by_the_lines_above_it(load):
    other = load(TARIFF).describe(6).row(3)
    assert other == ("Live horses and asses; Horses; Other", ["01", "0101", "010129"], "010129")
    assert load("code,name\n0101,Horses\n010129,- Other\n").describe(6)["text"][1] == "Horses; Other"


def test_the_digest_follows_the_content_and_not_the_saving(load):
    digest = load(TARIFF).digest
    assert load("Tariff 2024\n" + TARIFF.replace(",", ";")).digest == digest
    assert load(TARIFF.replace(",2,", ",2.0,")).digest == digest
    assert load(TARIFF.replace("Males", "Stallions")).digest != digest


def test_a_list_of_codes_is_a_tariff_without_wording(load):
    tariff = load("code\n010121\n010129\n020329\n")
    assert tariff.knows(pl.Series(["010121", "020329", "020322"])).to_list() == [True, True, False]
    assert tariff.describe(6).is_empty()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,duty\npork,free\n", "no column of tariff codes"),
        ("010121,Horses\n010130,Asses\n", "no header"),
        (TARIFF + "1.02E+08,1,Cattle,\n", "Row 8 .* lost"),
    ],
)
def test_a_bad_tariff_names_the_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@needs_shared_data
def test_hs_is_the_published_nomenclature():
    published = pl.read_csv(DATA / "hs2022" / "harmonized-system.csv", infer_schema=False)
    published = published.with_columns(pl.col("description").str.strip_chars())
    assert hs_descriptions() == dict(
        published.filter(pl.col("section") != "TOTAL")["hscode", "description"].rows()
    )


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "described", "code", "words"),
    [
        ("us-hts/htsdata.csv.gz", 29_920, "0101210020", "Horses; Purebred breeding animals; Females"),
        ("hs2022/harmonized-system.csv", 6_939, "010130", "Asses; live"),
        ("messy/cn-customs-hs8-2023.csv", 8_957, "01012100", "改良种用马"),
        ("messy/kr-hsk-names.csv", 12_422, "0101291000", "경주말 Horses for racing"),
        ("messy/jp-tariff-chapter-03.csv", 549, "030111200", "淡水魚; 2 その他のもの"),
    ],
)
def test_real_tariffs_are_read(name, described, code, words):
    nodes = Taxonomy.load(DATA / name).describe(len(code))
    assert nodes.height == described
    assert nodes.filter(label=code)["text"].item().endswith(words)
