import csv

import openpyxl
import polars as pl
import pytest

from douane.components.data import writing
from douane.components.data.tables import read_table
from douane.components.data.writing import write_tables
from douane.components.errors import InputError

SUFFIXES = [".csv", ".TSV", ".csv.gz", ".xlsx", ".parquet", ".jsonl"]
FRAME = pl.DataFrame(
    {"text": ['猪肉, "冷冻"\n2 kg', None], "code": ["020329", "-3"], "confidence": [0.25, None]}
)
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "{=1}"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("copies", [0, 3])
def test_what_is_written_reads_back(tmp_path, suffix, copies):
    path = tmp_path / f"out{suffix}"
    write_tables(iter([FRAME.clear(), *[FRAME] * copies]), path)
    assert list(tmp_path.iterdir()) == [path]
    if copies or suffix != ".jsonl":
        assert read_table(path).cells.equals(pl.concat([FRAME.clear(), *[FRAME] * copies]).cast(pl.String))


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers(tmp_path):
    plain = ["-3", "+1.5", "-1,200.50", "-1e-3", "-5%", "-", "a=b"]
    write_tables([pl.DataFrame({"=name": FORMULAS[:-1] + plain + [None]})], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        cells = [row["'=name"] for row in csv.DictReader(file)]
    assert cells == [f"'{formula}" for formula in FORMULAS[:-1]] + plain + [""]


def test_formulas_stay_text_in_a_workbook(tmp_path):
    write_tables([pl.DataFrame({"=name": FORMULAS})], tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=name", *FORMULAS]]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def frames():
        yield FRAME
        raise InputError("a later row")

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(InputError, match="a later row"):
        write_tables(frames(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_markup_and_odd_names_stay_text(tmp_path, suffix):
    frame = pl.DataFrame({"^a$": ["<r><t>x</t></r>", "<r>&</r>"], "*": ["x", "y"], "^b$": [0.5, 1.5]})
    write_tables([frame], tmp_path / f"out{suffix}")
    table = read_table(tmp_path / f"out{suffix}")
    assert table.cells.columns == frame.columns
    assert table.cells.rows() == [("<r><t>x</t></r>", "x", "0.5"), ("<r>&</r>", "y", "1.5")]


def test_an_unknown_suffix_is_refused_before_any_work(tmp_path):
    frames = iter([FRAME])
    with pytest.raises(InputError, match=r"\.xlsx"):
        write_tables(frames, tmp_path / "out.pdf")
    assert next(frames) is FRAME


def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Row 3 of the column 'text'"):
        write_tables([pl.DataFrame({"text": ["x", "x" * 32_768]})], tmp_path / "out.xlsx")
    monkeypatch.setattr(writing, "EXCEL_ROWS", 4)
    with pytest.raises(InputError, match="4 rows"):
        write_tables([FRAME, FRAME], tmp_path / "out.xlsx")
