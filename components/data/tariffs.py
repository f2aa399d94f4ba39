"""Reading a national tariff from a file."""

import re
from pathlib import Path

import polars as pl

from ..errors import InputError
from .codes import read_codes
from .hs import hs_descriptions
from .readers.headers import key
from .tables import Table, read_table

# These match a column's name without its case, spaces and underscores.
CODE_NAME = (
    r"(hs|hts|hsk|cn|tariff|commodity|goods|商品|税则)?(code|number|编码|号列|부호|코드)|hs|hts|hsk|税号|세번"
)
TEXT_NAME = r".*(description|품목명|품명|品名|商品名称|货品名称).*|(name|text)(en|zh|ko|ja|fr|de|es)?|名称"
SUFFIX_NAME = r"(stat\.?|statistical)?suffix"
INDENT_NAME = r"indents?"
SAMPLE_ROWS = 2_000


def read_tariff(path: Path) -> dict[str, str]:
    """Every code of a tariff, with its own wording after that of the lines above it."""
    table = read_table(path)
    code_column = _find_code_column(table)
    if read_codes(pl.Series([code_column]))["code"][0]:
        raise InputError(
            f"{table.name} has no header. Add a first row that names its columns, such as `code`."
        )
    codes = _read_lines(table, table.cells[code_column])
    words = [pl.col(name).str.strip_chars(" \t\r\n-–—:") for name in _find_text_columns(table, code_column)]
    text = pl.concat_str(words or [pl.lit("")], separator=" ", ignore_nulls=True)
    text = text.str.replace_all(r"(</?[a-z]+>|\s)+", " ").str.strip_chars()
    texts = table.cells.with_columns(text=text)["text"].to_list()
    if indent := _named(table, INDENT_NAME):
        levels = table.cells[indent[0]].str.strip_chars().cast(pl.Float64, strict=False).fill_null(0)
        return _inherit_by_indent(codes, texts, levels.to_list())
    return _inherit_by_prefix(codes, texts)


def _named(table: Table, pattern: str) -> list[str]:
    return [name for name in table.cells.columns if re.fullmatch(pattern, key(name))]


def _find_code_column(table: Table) -> str:
    """The column with the most codes, of those that are named as codes or hold little but HS codes."""
    named, hs = _named(table, CODE_NAME), hs_descriptions()
    counts = {}
    for column in table.cells.gather_every(len(table) // SAMPLE_ROWS + 1):
        codes = read_codes(column)["code"].drop_nulls()
        known = [code for code in codes if len(code) >= 4 and code[:4] in hs]
        if len(codes) and (column.name in named or len(known) > 0.7 * column.count()):
            counts[column.name] = (len(set(known)), column.name in named)
    if not counts:
        raise InputError(f"{table.name} has no column of tariff codes. Name that column `code`, and fill it.")
    return max(counts, key=lambda name: counts[name])


def _find_text_columns(table: Table, code_column: str) -> list[str]:
    """The columns named as descriptions, one for each language, or else the one with the most words."""
    if named := _named(table, TEXT_NAME):
        return named
    letters = {
        column.name: column.unique().str.count_matches(r"\p{L}").sum()
        for column in table.cells.drop(code_column)
    }
    return [max(letters, key=lambda name: letters[name])] if any(letters.values()) else []


def _read_lines(table: Table, cells: pl.Series) -> list[str | None]:
    """The code of each row. Grouping lines and titles such as `Section I` have none."""
    read = read_codes(cells)
    lines = read.select(
        "code",
        row=table.row_numbers,
        problem=pl.coalesce(table.problems, pl.when(cells.str.contains(r"^\W*\d")).then("problem")),
    )
    if (bad := lines.drop_nulls("problem")).height:
        raise InputError(
            f"Row {bad['row'][0]} of the tariff {table.name}: {bad['problem'][0]}. "
            f"Mend or remove such rows ({bad.height:,} in all)."
        )
    code = pl.col("code")
    if suffix := _named(table, SUFFIX_NAME):
        # Some tariffs print a subheading once, and only the last digits of the lines below it.
        digits = table.cells[suffix[0]].str.extract(r"^\s*(\d+)\s*$")
        digits = digits.str.zfill(max(map(len, digits.drop_nulls()), default=0))
        above = code.forward_fill()
        code = pl.coalesce(pl.when(above.str.len_bytes() <= 8).then(above + pl.lit(digits)), code)
    return lines.select(code).to_series().to_list()


def _inherit_by_indent(codes: list[str | None], texts: list[str], levels: list[float]) -> dict[str, str]:
    described = {}
    above: dict[float, str] = {}
    for code, text, level in zip(codes, texts, levels, strict=True):
        above = {outer: words for outer, words in above.items() if outer < level} | {level: text}
        if code:
            described[code] = "; ".join(filter(None, above.values())) if text else ""
    return described


def _inherit_by_prefix(codes: list[str | None], texts: list[str]) -> dict[str, str]:
    own: dict[str, set[str]] = {}
    for code, text in zip(codes, texts, strict=True):
        if code:
            own.setdefault(code, set()).update(filter(None, [text]))
    return {
        code: "; ".join(text for size in range(2, len(code) + 1) for text in sorted(own.get(code[:size], ())))
        if own[code]
        else ""
        for code in own
    }
