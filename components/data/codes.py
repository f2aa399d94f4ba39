"""Tariff codes as people type them and as spreadsheets damage them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

import polars as pl

from .hs import hs_descriptions

if TYPE_CHECKING:
    from .taxonomy import Taxonomy

MAX_DIGITS = 13


class _BadCodeError(ValueError):
    """Says what is wrong with a cell, in words that follow its quoted text."""

    def __init__(self, reason: str = "is not a tariff code") -> None:
        super().__init__(reason)


@dataclass(frozen=True)
class _Spelling:
    digits: str
    form: Literal["text", "integer", "decimal"]
    """A spreadsheet may have taken the first zero of an integer, and the last zeros of a decimal."""


def read_codes(cells: pl.Series, taxonomy: "Taxonomy | None" = None) -> pl.DataFrame:
    """The `code` in each cell, in digits alone, or the `problem` with it. An empty cell has neither.

    The rest of the column, the taxonomy and the Harmonized System say whether a zero was lost.
    """
    cells = cells.cast(pl.String)
    spellings: dict[str, _Spelling] = {}
    codes: dict[str, str] = {}
    reasons: dict[str, str] = {}
    for cell in cells.drop_nulls().unique():
        try:
            if text := _unwrap(cell):
                spellings[cell] = _parse(text)
        except _BadCodeError as error:
            reasons[cell] = str(error)
    evidence = _Evidence(spellings.values(), taxonomy)
    for cell, spelling in spellings.items():
        try:
            codes[cell] = evidence.settle(spelling)
        except _BadCodeError as error:
            reasons[cell] = str(error)
    problems = {cell: f"{cell.strip()[:40]!r} {reason}" for cell, reason in reasons.items()}
    return pl.DataFrame(
        cells.replace_strict(found, default=None, return_dtype=pl.String).alias(name)
        for name, found in [("code", codes), ("problem", problems)]
    )


def _unwrap(cell: str) -> str:
    """The text without what people put around a code to keep it whole: `'0203`, `="0203"`, `HS 0203`."""
    text = unicodedata.normalize("NFKC", cell).replace("\u200b", "").strip().strip("\0\ufeff")
    return re.sub(r"""^(?:=?["']|’|(?i:hs)[ :]*)(?=\d)|(?<=\d)["'.]$""", "", text)


def _parse(text: str) -> _Spelling:
    if not text.isascii() or len(text) > 40:
        raise _BadCodeError
    if scientific := re.fullmatch(r"(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)", text):
        if len(scientific[2] or "") < int(scientific[3]):
            raise _BadCodeError("lost its last digits in a spreadsheet: export the column as text")
        text = format(Decimal(text.replace(",", ".")).normalize(), "f")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        text = text.replace(",", "")
    if integer := re.fullmatch(r"(\d+)(?:\.0)?|(\d{5}|\d{7}|\d{9,})[.,]00", text):
        digits = integer[1] or integer[2]
        return _Spelling(digits, "text" if digits[0] == "0" else "integer")
    if decimal := re.fullmatch(r"([1-9]\d{0,3})[.,](\d{1,6})", text):
        whole, fraction = decimal.groups()
        return _Spelling("0" * (len(whole) % 2) + whole + fraction + "0" * (len(fraction) % 2), "decimal")
    groups = re.split(r" *[.\-] *| +", text)
    if not all(group.isdigit() for group in groups) or sum(len(group) >= 6 for group in groups) > 1:
        raise _BadCodeError
    if re.fullmatch(r"(19|20)\d\d-\d\d-\d\d", text) and groups[0] not in hs_descriptions():
        raise _BadCodeError("is a date, not a tariff code")
    lost_zero = len(groups[0]) in (1, 3) and text[0] != "0"
    return _Spelling("0" * lost_zero + "".join(groups), "text")


class _Evidence:
    """What a whole column and the nomenclatures say of the zeros that its numbers may have lost."""

    def __init__(self, spellings: Iterable[_Spelling], taxonomy: "Taxonomy | None") -> None:
        spellings = list(spellings)
        self.taxonomy = taxonomy
        self.zeros_kept = {len(s.digits) for s in spellings if s.form == "text" and s.digits[0] == "0"}
        self.decimals = 2 * sum(s.form == "decimal" and len(s.digits) > 4 for s in spellings) >= len(
            spellings
        )
        self.lengths = Counter(len(s.digits) for s in spellings)
        self._spellings = spellings
        self._whole: dict[int, bool] = {}

    def settle(self, spelling: _Spelling) -> str:
        code = spelling.digits
        if spelling.form == "integer":
            code = self._restore_first_zero(code)
            # Among decimals, 3406 is what is left of 3406.00.
            if len(code) == 4 and self.decimals and not self.zeros_kept and any(self._fit(code + "00")[:2]):
                code += "00"
        if not 2 <= len(code) <= MAX_DIGITS or code.startswith("00"):
            raise _BadCodeError
        if len(code) in (3, 5) and not self._is_level(code):
            raise _BadCodeError(f"is not a tariff code: it has {len(code)} digits")
        return code

    def _restore_first_zero(self, digits: str) -> str:
        size, padded = len(digits), "0" + digits
        if size % 2 == 0:
            # Only where codes have an odd length, as in Japan, does a lost zero leave an even one.
            if size < 8 or self.zeros_kept or self.lengths[size + 1] <= self.lengths[size]:
                return digits
            if not self._has_whole_codes(size + 1):
                return digits
        elif size == 1:
            return padded
        elif size in self.zeros_kept and size > 3:
            return digits
        as_written, with_zero = self._fit(digits), self._fit(padded)
        if as_written != with_zero or not any(with_zero):
            return padded if with_zero > as_written else digits
        whole, longer = self._has_whole_codes(size), self.lengths[size + 1] > 0
        if size <= 5 or (longer and not whole):
            return padded
        if whole and (self.zeros_kept or not longer):
            return digits
        raise _BadCodeError(f"may be {digits} or, without its zero, {padded}: export the column as text")

    def _fit(self, code: str) -> tuple[bool, bool, bool]:
        """Whether the taxonomy knows a code, and the Harmonized System its subheading and its heading."""
        hs = hs_descriptions()
        return self.taxonomy is not None and code in self.taxonomy, code[:6] in hs, code[:4] in hs

    def _has_whole_codes(self, size: int) -> bool:
        """Whether the column shows that codes of this length exist."""
        if size not in self._whole:
            codes = [s.digits for s in self._spellings if len(s.digits) == size]
            whole = sum(self._fit(code) > self._fit("0" + code) for code in codes)
            self._whole[size] = 10 * whole > len(codes)
        return self._whole[size]

    def _is_level(self, code: str) -> bool:
        """Whether a code of five digits is a grouping line of a tariff, and not a slip of the hand."""
        if self.taxonomy is not None:
            return len(code) == 5 and code in self.taxonomy
        return len(code) == 5 and self.lengths[5] > 10 and self._has_whole_codes(5)
