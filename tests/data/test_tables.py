import csv
import gzip
import io
import json
import subprocess
import sys
from datetime import date
from random import Random

import polars as pl
import pytest
import xlsxwriter

from douane.components.data.readers import delimited
from douane.components.data.readers.limits import LIMITS
from douane.components.data.tables import read_chunks, read_table
from douane.components.errors import InputError
from tests.shared import DATA, needs_shared_data

WANTED = ["description", "hs_code"]
CLEAN = 'id,description,hs_code\n1,frozen pork,020329\n2,"shirts, cotton",620520\n3,,847130\n'
ROWS = [("1", "frozen pork", "020329"), ("2", "shirts, cotton", "620520"), ("3", None, "847130")]
SEMICOLONS = "id;description;hs_code\n1;frozen pork;020329\n2;shirts, cotton;620520\n3;;847130\n"


@pytest.fixture
def save(tmp_path):
    def save(content, name="goods.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


@pytest.mark.parametrize("columns", [WANTED, []])
@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        (CLEAN, [2, 3, 4]),
        (CLEAN.rstrip(), [2, 3, 4]),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 3, 4]),
        (CLEAN.replace("\n", "\r"), [2, 3, 4]),
        (CLEAN.encode("utf-16"), [2, 3, 4]),
        (SEMICOLONS, [2, 3, 4]),
        (SEMICOLONS.replace(";", "\t"), [2, 3, 4]),
        ("sep=;\n" + SEMICOLONS, [3, 4, 5]),
        ("Imports, May\n\nExported by,ERP\n" + CLEAN, [5, 6, 7]),
        ("Imports, by sea, May;;\n;;\n" + SEMICOLONS, [4, 5, 6]),
        (CLEAN.replace("\n2", "\n\n,,\n2") + "\n\n", [2, 5, 6]),
        (CLEAN.replace("\n2", "\n   \n2"), [2, 4, 5]),
        (f"```csv\n{CLEAN}```\n", [3, 4, 5]),
        (CLEAN.replace("\n2", "\n\ufeffid,description,hs_code\n2"), [2, 4, 5]),
        (CLEAN.replace("0\n", "0,\n").replace("9\n", "9,\n"), [2, 3, 4]),
        (CLEAN.replace(",", ", ").replace(",  ", ", "), [2, 3, 4]),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(save, content, numbers, columns):
    table = read_table(save(content), columns)
    assert table.cells.columns == ["id", "description", "hs_code"]
    assert table.cells.rows() == ROWS
    assert table.row_numbers.to_list() == numbers
    assert table.problems.count() == 0


@pytest.mark.parametrize("padding", [0, 3_000])
@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("gbk", ["冷冻猪肉", "棉制男式衬衫", "不锈钢的保温杯"]),
        ("cp949", ["냉동 돼지고기", "남성용 면 셔츠"]),
        ("cp1251", ["Свинина замороженная", "Кофе жареный"]),
        ("cp1252", ["Café moulu", "men’s shirt"]),
        ("utf-16", ["上衣", "Käse"]),
        ("utf-8", ["56 ℃, 51 µm, 40 ㎡, № 30"]),
        ("utf-8", ["é\0"]),
        ("utf-8", ["Sido 👨\u200d🔬 ✅"]),
    ],
)
def test_text_survives_its_encoding_however_far_down_it_starts(save, encoding, texts, padding):
    texts = ["plain goods"] * padding + texts + ["plain goods"] * padding
    content = "description;hs_code\n" + "".join(f"{text};020329\n" for text in texts)
    assert read_table(save(content.encode(encoding)), WANTED).column("description").to_list() == texts


def test_columns_answer_to_any_case_width_or_spacing(save):
    table = read_table(save("ＤＥＳＣＲＩＰＴＩＯＮ , HS Code\npork,020329\n"), WANTED)
    assert table.column("hs_code").to_list() == ["020329"]
    assert table.has("description")
    assert not table.has("origin")


def test_every_missing_column_is_named_with_its_nearest(save):
    with pytest.raises(InputError, match=r"'descripton'.*Did you mean 'description'.*'origin'"):
        read_table(save(CLEAN), ["descripton", "hs_code", "origin"])


@pytest.mark.parametrize("header", ["hs_code,hs_code", "HS code,hs code"])
def test_two_columns_of_one_name_are_not_chosen_between(save, header):
    with pytest.raises(InputError, match="Columns 1 and 2"):
        read_table(save(f"{header}\n01,02\n")).column("hs_code")


def test_blank_and_repeated_names_are_made_unique(save):
    table = read_table(save("a,,a,a_2,*,^a.*$\n1,2,3,4,5,6\n"))
    assert table.cells.columns == ["a", "column_2", "a_3", "a_2", "*", "^a.*$"]
    assert table.cells.row(0) == tuple("123456")
    assert table.column("*").to_list() == ["5"]


def test_a_ragged_row_is_reported_and_keeps_its_text(save):
    table = read_table(
        save(CLEAN + "4,nuts, bolts, screws,731815\n5,tea\n6,nuts, bolts,\n7,tea,090210\n"), WANTED
    )
    assert table.problems.to_list()[3:] == [
        "has 5 cells under a header of 3",
        "has 2 cells under a header of 3",
        "has 4 cells under a header of 3",
        None,
    ]
    assert table.cells.row(3) == ("4", "nuts", " bolts, screws,731815")


def test_stray_quotes_inside_a_line_are_text(save):
    table = read_table(save(CLEAN + '4,12" pipe,730640\n"5","Best" tea,090210\n6,3" pipe,730640\n'), WANTED)
    assert table.column("description").to_list()[3:] == ['12" pipe', '"Best" tea', '3" pipe']
    assert table.column("id").to_list() == list("123456")


@pytest.mark.parametrize("rest", ["", "5,tea,090210\n", '5,tea,090210\n6,"nuts, bolts",731815\n'])
def test_an_unclosed_quote_is_an_error(save, rest):
    with pytest.raises(InputError, match=r"Row 5 .* not closed"):
        read_table(save(CLEAN + '4,"pork,020329\n' + rest), WANTED)


def test_rows_swallowed_up_to_an_inch_mark_are_reported(save):
    table = read_table(save(CLEAN + '4,"pork,020329\n5,tea,090210\n6,pipe 12",730640\n'), WANTED)
    assert "swallows" in table.problems[3]


def test_a_lone_column_keeps_its_commas_and_its_blank_rows(save):
    table = read_table(save('description\n\nnuts, bolts\n""\n"tea, green"\n'), ["description"])
    assert table.column("description").to_list() == [None, "nuts, bolts", None, "tea, green"]


def test_a_title_is_not_the_header_of_sparse_rows(save):
    table = read_table(save("Imports,,\ntext,code,note\npork,,\ntea,,\nrice,,\n"))
    assert table.cells.columns == ["text", "code", "note"]


def test_a_header_alone_is_an_empty_table(save):
    [chunk] = read_chunks(save("description,hs_code\n"), WANTED)
    assert chunk.cells.schema == dict.fromkeys(WANTED, pl.String)
    assert len(chunk) == 0


@pytest.mark.parametrize("seed", range(30))
def test_whatever_the_csv_module_writes_is_read_back_in_any_size_of_piece(save, monkeypatch, seed):
    random = Random(seed)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", random.choice([40, 400]))
    header = [f"name {at}" for at in range(random.randint(1, 4))]
    pieces = ["pork", "猪肉", "", " ", '"', ",", ";", "\n", "\r\n", "NA", "007", "#", "\\"]
    rows = [
        [
            "x" * (at == 0 < len(header) - 1) + "".join(random.choices(pieces, k=2))
            for at in range(len(header))
        ]
        for _ in range(60)
    ]
    text = io.StringIO()
    ending, quoting = random.choice(["\n", "\r\n"]), random.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    separator = random.choice(",;\t") if len(header) > 1 else ","
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows([header, *rows])
    chunks = list(read_chunks(save(text.getvalue()), header, rows=25))
    assert [len(chunk) for chunk in chunks] == [25, 25, 10]
    assert [[cell or "" for cell in row] for chunk in chunks for row in chunk.cells.rows()] == rows
    assert [number for chunk in chunks for number in chunk.row_numbers] == list(range(2, 62))
    assert not any(chunk.problems.count() for chunk in chunks)


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".xlsx", ".parquet", ".jsonl"])
def test_a_damaged_file_is_read_or_explained(save, tmp_path, suffix):
    frame = pl.DataFrame(ROWS * 5, ["id", *WANTED], orient="row")
    frame.write_parquet(tmp_path / "whole.parquet")
    whole = {
        ".csv": CLEAN.encode(),
        ".csv.gz": gzip.compress(CLEAN.encode()),
        ".xlsx": workbook(tmp_path / "whole.xlsx", goods=[frame.columns, *ROWS]).read_bytes(),
        ".parquet": (tmp_path / "whole.parquet").read_bytes(),
        ".jsonl": frame.write_ndjson().encode(),
    }[suffix]
    random, refused = Random(0), 0
    for _ in range(60):
        cut = random.randrange(len(whole))
        content = (
            whole[:cut] + random.choice([b"", b'"', b"\r", b"\0"]) + random.choice([b"", whole[cut + 1 :]])
        )
        try:
            table = read_table(save(content, "goods" + suffix), WANTED)
            assert len(table) == len(table.row_numbers) == len(table.problems)
        except InputError:
            refused += 1
    assert refused


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path):
    goods = [
        ["Imports"],
        [],
        ["Description", "HS code", "day"],
        ["pork", 20329, date(2024, 1, 31)],
        [],
        ["NA", 203.29],
    ]
    path = workbook(tmp_path / "goods.xlsx", notes=[["Read me"], ["please"]], goods=goods, empty=[])
    for columns in (WANTED, []):
        table = read_table(path, columns)
        assert table.cells.rows() == [("pork", "20329", "2024-01-31 00:00:00"), ("NA", "203.29", None)]
        assert table.row_numbers.to_list() == [4, 6]


def test_one_of_several_fitting_sheets_is_never_read_alone(tmp_path):
    rows = [WANTED, ["pork", "020329"]]
    with pytest.raises(InputError, match="'May', 'June'"):
        read_table(workbook(tmp_path / "goods.xlsx", May=rows, June=rows), WANTED)


def test_typed_values_read_as_a_person_would_type_them(tmp_path):
    frame = pl.DataFrame(
        {"code": [8471300000.0, 203.29, None], "tags": [["a"], [], None], "text": ["", "x", None]}
    )
    frame.write_parquet(tmp_path / "goods [1].parquet")
    frame.write_ndjson(tmp_path / "goods [1].jsonl")
    for path in tmp_path.iterdir():
        assert read_table(path).cells.rows() == [
            ("8471300000", '["a"]', None),
            ("203.29", "[]", "x"),
            (None,) * 3,
        ]


def test_json_lines_keep_bad_lines_and_late_keys(save):
    lines = [json.dumps({"text": "pork"}), "", '{"text": "cut sho', json.dumps({"code": 2, "text": "\ud83d"})]
    table = read_table(save("\n".join(lines), "goods.jsonl"), ["text", "code"])
    assert table.cells.rows() == [("pork", None), (None, None), ("?", "2")]
    assert table.row_numbers.to_list() == [1, 3, 4]
    assert table.problems.to_list() == [None, "is not a JSON object", None]


@pytest.mark.parametrize(
    ("content", "name", "numbers"),
    [
        ('[{"a": "x"}, {"a": 2}]', "goods.json", [1, 2]),
        (json.dumps([{"a": "x"}, {"a": 2}], indent=2), "goods.jsonl", [1, 2]),
        ('{"a": "x"}\n{"a": 2}', "goods.json", [1, 2]),
        ('```json\n// May\n{"a": "x"}\n{"a": 2}\n```', "goods.jsonl", [3, 4]),
    ],
)
def test_json_is_an_array_or_lines_whatever_its_suffix(save, content, name, numbers):
    table = read_table(save(content, name))
    assert (table.cells.rows(), table.row_numbers.to_list()) == ([("x",), ("2",)], numbers)


def test_an_array_that_is_cut_off_or_too_long_is_refused(save, monkeypatch):
    with pytest.raises(InputError, match=r"not valid JSON.*line 2"):
        read_table(save('[{"a": "x"},\n{"a": ', "goods.json"))
    monkeypatch.setitem(LIMITS, "characters in a JSON array", 10)
    with pytest.raises(InputError, match="past the limit"):
        read_table(save('[{"a": "long enough"}]', "goods.json"))


def test_the_given_name_decides_the_format(save):
    path = save(gzip.compress(CLEAN.encode()), "0a1b2c")
    assert read_table(path, WANTED, name="MAY.CSV.GZ").cells.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "goods.csv", "is empty"),
        ("\n\n", "goods.csv", "is empty"),
        (CLEAN.encode("utf-16-le"), "goods.csv", "byte-order mark"),
        (CLEAN, "goods.pdf", "not a kind of file"),
        (CLEAN, "goods.xlsx", "as a workbook"),
        (CLEAN, "goods.parquet", "as Parquet"),
        (CLEAN, "goods.jsonl", "JSON object"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "goods.csv.gz", "whole"),
        ((CLEAN + "4,冷冻猪肉和棉制男式衬衫,02\n" * 9).encode() + b"5,caf\xe9,09\n", "goods.csv", "UTF-8"),
    ],
)
def test_an_unreadable_file_names_the_cause(save, content, name, message):
    with pytest.raises(InputError, match=message):
        read_table(save(content, name), WANTED)


@pytest.mark.parametrize(
    ("unit", "limit"), [("bytes", 999), ("rows", 99), ("columns", 2), ("characters in a row", 9)]
)
def test_limits_hold_after_decompression(save, monkeypatch, unit, limit):
    monkeypatch.setitem(LIMITS, unit, limit)
    with pytest.raises(InputError, match=f"limit of {limit} {unit}"):
        read_table(save(gzip.compress(CLEAN.encode() * 100), "goods.csv.gz"))


def test_a_sheet_with_a_cell_in_its_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "goods.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "description")
        sheet.write("XFD1048576", "stray")
    with pytest.raises(InputError, match="cells in a sheet"):
        read_table(tmp_path / "goods.xlsx")


def test_reading_csv_loads_no_heavy_library(save):
    script = "import sys; from douane.components.data.tables import read_table"
    script += "; read_table(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, save(CLEAN)], text=True).split()
    assert not {"pandas", "pyarrow", "fastexcel", "xlsxwriter"} & set(loaded)


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "column", "rows", "first_row", "first"),
    [
        ("cn-customs-hs8-2023.csv", "商品编码", 8_957, 2, "01012100"),
        ("jp-tariff-chapter-03.csv", "hs_code", 675, 2, "03.01"),
        ("kr-hsk-names.csv", "HS부호", 12_422, 2, "0101211000"),
        ("kr-trade-exercise.csv", "날짜", 102, 2, "20"),
        ("kr-customs-trade-by-chapter.xlsx", "기간", 385, 6, "총계"),
        ("zh-product-titles.txt", "text", 97, 1, "正版现货"),
    ],
)
def test_real_files_read_as_their_notes_say(name, column, rows, first_row, first):
    for columns in ([column], []):
        table = read_table(DATA / "messy" / name, columns)
        assert (len(table), table.row_numbers[0], table.problems.count()) == (rows, first_row, 0)
        assert table.column(column)[0].startswith(first)


@needs_shared_data
def test_the_wanted_columns_choose_between_real_sheets():
    path = DATA / "messy" / "un-hs2017-to-hs2012.xlsx"
    assert len(read_table(path, ["From HS 2017"])) == 5_388
    assert len(read_table(path, ["HS 2017"])) == 6_141


@needs_shared_data
def test_a_real_tariff_saved_in_shift_jis_reads_the_same(save):
    content = (DATA / "messy" / "jp-tariff-chapter-03.csv").read_text("utf-8").encode("cp932", "ignore")
    assert read_table(save(content)).cells.equals(read_table(save(content.decode("cp932"))).cells)
