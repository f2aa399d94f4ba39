"""What must hold of the parsers for any input. FUZZ_EXAMPLES=20000 makes a fuzzer of these."""

import csv
import io
import os
import re
from contextlib import suppress
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from douane.components.data.codes import read_codes
from douane.components.data.dates import read_dates
from douane.components.data.hs import hs_descriptions
from douane.components.data.tables import read_table
from douane.components.data.taxonomy import Taxonomy
from douane.components.errors import InputError
from douane.components.setting_types import seconds, spelled
from douane.components.settings import Settings
from douane.components.tasks.match import read_verdicts

quick = settings(derandomize=True, deadline=None, max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)))
CELLS = st.text("ab1 ,;\t|\"'\n=é茶", max_size=8)
SCRAPS = st.sampled_from(
    [b"code", b"text", b"0203", b"tea", b"sep=", b"\xef\xbb\xbf", b"\xff\xfe", b"null", "茶".encode()]
    + [bytes([mark]) for mark in b',;\t|"\r\n\n\0 {}[]:\\\x1f\xe9']
)
MOMENTS = st.datetimes(datetime(1930, 1, 1), datetime(2150, 1, 1)).map(lambda one: one.replace(microsecond=0))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@quick
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_what_a_csv_writer_wrote_comes_back(folder, cells, separator, quoting, line_end):
    rows, text = [(f"D{number}", *row) for number, row in enumerate(cells)], io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerows([("id", "text", "code"), *rows])
    (folder / "rows.csv").write_bytes(text.getvalue().encode())

    table = read_table(folder / "rows.csv", ["id", "text", "code"])

    assert table.cells.fill_null("").rows() == rows
    assert table.row_numbers.to_list() == list(range(2, len(rows) + 2))


@quick
@given(st.lists(SCRAPS, max_size=40).map(b"".join), st.sampled_from(["csv", "txt", "jsonl"]), st.booleans())
def test_any_bytes_are_a_table_or_a_clear_refusal(folder, content, suffix, headed):
    (file := folder / f"scraps.{suffix}").write_bytes(b"code,text\n" * headed + content)

    with suppress(InputError):
        table = read_table(file)
        assert len(table) == len(table.problems) == table.row_numbers.n_unique()
    with suppress(InputError):
        assert all(code.isdecimal() for code in Taxonomy.load(file).descriptions)


@quick
@given(st.lists(st.text("0123456789 .,-eE+'=\"HS０٣", max_size=14), max_size=8))
def test_a_cell_has_a_code_of_its_own_digits_or_a_problem(cells):
    for cell, (code, problem) in zip(
        cells, read_codes(pl.Series(cells, dtype=pl.String)).rows(), strict=True
    ):
        assert not (code and problem)
        assert code or problem or not cell.strip()
        if code and "e" not in cell.lower():
            assert code.strip("0") == re.sub(r"\D", "", cell.replace("０", "0")).strip("0")


@quick
@given(st.data(), st.sampled_from([str, int, lambda code: int(code) / 100, lambda code: f"'{code}"]))
def test_a_column_of_subheadings_survives_a_spreadsheet(data, damage):
    subheadings = st.sampled_from([code for code in hs_descriptions() if len(code) == 6])
    codes = data.draw(st.lists(subheadings, min_size=1, max_size=8))

    read = read_codes(pl.Series([str(damage(code)) for code in codes]), Taxonomy.load("hs"))

    assert read["code"].to_list() == codes


@quick
@given(
    st.lists(MOMENTS, min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y年%m月%d日"]),
    st.sampled_from([" %H:%M:%S", " %I:%M:%S %p"]),
)
def test_dates_are_read_right_or_refused_as_ambiguous(moments, day, clock):
    try:
        read = read_dates(pl.Series([moment.strftime(day + clock) for moment in moments]))
    except InputError:
        assert day in ("%d.%m.%Y", "%m/%d/%Y") and all(moment.day <= 12 for moment in moments)
    else:
        assert read["date"].to_list() == moments


@quick
@given(st.lists(st.text("0123456789 .,-/:+TZapmjn年٣", max_size=22), max_size=5))
def test_a_cell_has_a_date_or_a_problem(cells):
    with suppress(InputError):
        read = read_dates(pl.Series(cells, dtype=pl.String))
        for cell, (date, problem) in zip(cells, read.rows(), strict=True):
            assert bool(date) + bool(problem) == bool(cell.strip())


@quick
@given(st.sampled_from([0, 1]), st.sampled_from(["{}", "{}.0", "{},00", "{}E+00", "+{}"]), st.booleans())
def test_a_verdict_may_be_any_spelling_of_its_number(verdict, form, wide):
    cell = form.format(chr(ord("０") + verdict) if wide else verdict)

    assert read_verdicts(pl.Series([cell, "2", "nan"])).to_list() == [str(verdict), None, None]


@quick
@given(st.integers(1, 10**8))
def test_a_duration_reads_as_it_is_spelled(count):
    assert seconds(spelled(timedelta(seconds=count))) == count


@quick
@given(
    st.sampled_from(
        [
            *(f"models.code.{name}" for name in ("task", "digits", "families", "gate", "retrain.max_age")),
            *(f"operations.{name}" for name in ("schedule", "timezone", "inbox", "remote", "notify")),
            *("format", "data.id", "data.cancelled", "data.reviews", "training.budget"),
        ]
    ),
    st.sampled_from(["[]", "[1]", "{}", "true", "-1", "nan", "2027-01-01", f"'{'9' * 30}d'", "'s3://['"])
    | st.text("0159*/-, dms3:L#.", max_size=14).map(repr),
)
def test_any_value_of_a_setting_is_taken_or_refused_by_name(name, value):
    try:
        Settings.parse(f"models.code.text = 'a'\nmodels.code.label = 'b'\n{name} = {value}".encode())
    except InputError as error:
        assert name.partition(".")[0] in str(error)
