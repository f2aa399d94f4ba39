from datetime import datetime, timedelta
from random import Random

import polars as pl
import pytest

from douane.components.data.dates import read_dates
from douane.components.errors import InputError


def dates(cells, format=None):
    return read_dates(pl.Series(cells, dtype=pl.String), format)["date"].to_list()


@pytest.mark.parametrize(
    ("moment", "cells"),
    [
        (
            datetime(2024, 1, 31),
            ["2024-01-31", "20240131", "2024/1/31", "2024.01.31", "2024年1月31日", "45322"],
        ),
        (
            datetime(2024, 1, 31),
            ["31.01.2024", "1/31/2024", "1/31/24", "31 Jan 2024", "31-JAN-24", "31JAN2024"],
        ),
        (
            datetime(2024, 1, 31),
            ["January 31st, 2024", "2024년 1월 31일", "２０２４－０１－３１", "2024. 1. 31."],
        ),
        (
            datetime(2024, 1, 31, 18),
            ["2024-01-31T18:00:00Z", "2024-02-01T03:00+09:00", "20240131180000", "45322.75"],
        ),
        (
            datetime(2024, 1, 31, 18),
            ["1/31/2024 6:00 PM", "Wed, 31 Jan 2024 13:00:00 -0500", "2024-01-31 오후 6:00"],
        ),
        (datetime(2024, 1, 31, 0, 0, 1, 250_000), ["2024-01-31 00:00:01.250", "2024-01-31 12:00:01.25 am"]),
    ],
)
def test_every_spelling_gives_the_moment(moment, cells):
    for cell in cells:
        assert read_dates(pl.Series([cell])).rows() == [(moment, None)], cell


@pytest.mark.parametrize(
    "cell", ["soon", "2024-02-30", "2024-01-31 25:00", "2024", "0001-01-01", "13/13/2024"]
)
def test_a_bad_cell_says_so(cell):
    assert read_dates(pl.Series([cell])).rows() == [(None, f"'{cell}' is not a date")]


@pytest.mark.parametrize("format", [None, "%d/%m/%Y"])
def test_an_empty_cell_is_no_problem(format):
    assert read_dates(pl.Series([None, " "]), format).rows() == [(None, None)] * 2
    assert read_dates(pl.Series([]), format).schema == {"date": pl.Datetime("us"), "problem": pl.String}


@pytest.mark.parametrize(
    "format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%m/%d/%y", "%Y%m%d", "%d %B %Y"]
)
def test_the_column_settles_the_order_of_day_and_month(format):
    random = Random(0)
    days = [datetime(2020, 1, 1) + timedelta(days=random.randrange(2_000)) for _ in range(200)]
    assert dates([day.strftime(format) for day in days]) == days


@pytest.mark.parametrize("cells", [["01/02/2024", "03/04/2024"], ["31/01/2024", "01/31/2024"], ["24.01.31"]])
def test_an_open_order_is_never_guessed(cells):
    with pytest.raises(InputError, match=r"The date '[\d/.]+'.*`date_format` under \[data\]"):
        dates(cells)


def test_one_slip_does_not_unsettle_a_column():
    cells = [f"{day}/01/2024" for day in range(1, 32)]
    assert dates([*cells, "01/13/2024"])[-2:] == [datetime(2024, 1, 31), None]


def test_a_given_format_decides_and_leaves_iso_dates_readable():
    cells = ["01/02/2024", "01/02/2024 10:30", "2024-02-01 00:00:00", "01/13/2024"]
    day = datetime(2024, 2, 1)
    assert dates(cells, "%d/%m/%Y") == [day, day.replace(hour=10, minute=30), day, None]


def test_a_bad_format_is_explained():
    with pytest.raises(InputError, match="not a date format"):
        dates(["01/02/2024"], "DD/MM/YYYY")
