from random import Random

import polars as pl
import pytest

from douane.components.data.codes import read_codes
from douane.components.data.hs import hs_descriptions
from douane.components.data.tables import read_table
from douane.components.data.taxonomy import Taxonomy
from tests.shared import DATA, needs_shared_data

SUBHEADINGS = [code for code in hs_descriptions() if len(code) == 6]


def codes(cells, taxonomy=None):
    return read_codes(pl.Series(cells, dtype=pl.String), taxonomy)["code"].to_list()


@pytest.fixture(params=[None, "hs"])
def taxonomy(request):
    return request.param and Taxonomy.load(request.param)


@pytest.mark.parametrize(
    ("code", "cells"),
    [
        (
            "020329",
            ["0203.29", "0203 29", "０２０３２９", "'020329", '="020329"', " 020329\xa0", "HS 0203.29"],
        ),
        ("020329", ["20329", "203.29", "203,29", "20329.0", "20,329", "02.03.29"]),
        ("0203290010", ["0203.29.00.10", "0203.29-0010", "203290010", "203.29.00.10"]),
        ("847130", ["8471.3", "8471.30", "847130.0", "8.47130E+05"]),
        ("340600", ["3406.00"]),
        ("0203", ["0203", "203", "02.03", "2.03"]),
        ("02", ["02", "2"]),
        ("980100", ["9801.00"]),
        ("030269", ["30269"]),
    ],
)
def test_every_spelling_gives_the_code(code, cells, taxonomy):
    for cell in cells:
        assert read_codes(pl.Series([cell]), taxonomy).rows() == [(code, None)], cell


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("12AB", "'12AB' is not a tariff code"),
        ("8.47E+09", "lost its last digits"),
        ("84713", "has 5 digits"),
        ("020329 020322", "not a tariff code"),
        ("2024-01-31", "is a date"),
        ("000000", "not a tariff code"),
        ("-20329", "not a tariff code"),
        ("9" * 5_000, "not a tariff code"),
    ],
)
def test_a_bad_cell_says_why(cell, reason, taxonomy):
    _, (code, problem) = read_codes(pl.Series(["847130", cell]), taxonomy).rows()
    assert code is None
    assert reason in problem


def test_an_empty_cell_is_no_problem():
    assert read_codes(pl.Series([None, " "])).rows() == [(None, None)] * 2
    assert read_codes(pl.Series([], dtype=pl.String)).schema == {"code": pl.String, "problem": pl.String}


@pytest.mark.parametrize("tail", ["", "10", "100", "9010"])
def test_a_column_turned_into_integers_is_restored_or_reported(tail, taxonomy):
    whole = [code + tail for code in SUBHEADINGS]
    read = codes([code.lstrip("0") for code in whole], taxonomy)
    assert all(got in (code, None) for got, code in zip(read, whole, strict=True))
    assert read.count(None) <= (20 if tail == "100" else 0)


def test_a_column_turned_into_decimals_is_restored(taxonomy):
    assert codes([f"{int(code) / 100:g}" for code in SUBHEADINGS], taxonomy) == SUBHEADINGS


def test_a_heading_among_whole_codes_stays_a_heading(taxonomy):
    assert codes(["847130", "3406", "8471"], taxonomy) == ["847130", "3406", "8471"]


def test_a_number_that_fits_two_ways_is_settled_by_the_taxonomy_or_reported():
    assert "or, without its zero, 07102101" in read_codes(pl.Series(["7102101"]), None)["problem"][0]
    assert codes(["7102101"], Taxonomy({"07102101": "", "71021020": ""})) == ["07102101"]


def test_any_text_gives_a_code_or_a_problem(taxonomy):
    random = Random(0)
    cells = ["".join(random.choices("00123456789.,- E+'²٣", k=random.randint(1, 12))) for _ in range(5_000)]
    for cell, (code, problem) in zip(cells, read_codes(pl.Series(cells), taxonomy).rows(), strict=True):
        assert (code is None) != (problem is None) or not cell.strip()
        assert code is None or (code.isascii() and code.isdigit())


@needs_shared_data
def test_the_odd_levels_of_a_real_tariff_are_not_padded(taxonomy):
    cells = read_table(DATA / "messy" / "kr-hsk-names.csv").column("HS부호").to_list()
    assert codes(cells, taxonomy) == cells
