"""From what was read in a field to its value: by its shapes and check digits, its words, or as a number."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from ..data.hs import hs_descriptions
from .graph import OWN_RULES, Entity, Status, Value, bare, check_of

SURE = 0.9
"""The certainty that a reading needs on its own."""
SURE_IF_CHECKED = 0.1
"""The certainty that it needs where a check digit or a dictionary bears it out."""
SURE_IF_MIXED = 0.995
"""The certainty that it needs where letters meet digits at an O, a 0, an I or a 1, and no shape decides."""
MIXED = re.compile(r"[A-Z][01]|[01][A-Z]|[0-9][OI]|[OI][0-9]")
MOST_EDITS = 0.2
"""Of a word's length."""
AS_DIGITS = str.maketrans("OoQDIil|!ZzSsBG", "000011111225586")
AS_LETTERS = str.maketrans("012586", "OIZSBG")
CONFUSED_DIGITS = ["08", "06", "17", "38", "56", "58", "68", "89"]


class Candidates(NamedTuple):
    """None means that the text breaks its rule, and several that it is ambiguous."""

    values: list[str]
    rule: str | None
    needs: float = SURE


def correct(entity: Entity, raw: str, certainty: float = 1) -> Value:
    text = " ".join(unicodedata.normalize("NFKC", raw).split())
    if not text:
        return Value(raw, None, "Empty")
    if entity.rule == "date":
        found = _date(entity, text)
    elif entity.dictionary:
        found = _word(entity, text, certainty)
    elif entity.kind == "number":
        found = _number(entity, text)
    elif entity.kind == "code" and (entity.rule or entity.shapes):
        found = _code(entity, text)
    else:
        found = Candidates([text], None, SURE_IF_MIXED if MIXED.search(text) else SURE)

    values = sorted(set(found.values))
    if len(values) > 1:
        return Value(raw, None, "Ambiguous", f"{found.rule}: {' or '.join(values[:3])}", certainty)
    if not values:
        return Value(raw, None, "Invalid", found.rule, certainty)
    status: Status = "Valid" if certainty >= found.needs else "Uncertain"
    return Value(raw, values[0], status, found.rule if values[0] != text else None, certainty)


def _date(entity: Entity, text: str) -> Candidates:
    def slashed(text: str) -> str:
        return re.sub(r"\s*[-/.,\s]\s*", "/", text)

    days = []
    for spelling in (text, text.translate(AS_DIGITS)):
        for layout in entity.formats:
            with suppress(ValueError):
                day = datetime.strptime(slashed(spelling), slashed(layout))
                days += [f"{day:%Y-%m-%d}"] * (1950 <= day.year <= 2100)
    return Candidates(days, "date")


def _word(entity: Entity, text: str, certainty: float) -> Candidates:
    key, words, rule = bare(text), entity.dictionary, entity.rule or "dictionary"
    if key in words and len(key) <= 3:  # Short codes lie too close together to vouch for a reading.
        return Candidates([words[key]], rule)
    limit = int(MOST_EDITS * len(key))
    near = process.extract(key, list(words), scorer=Levenshtein.distance, score_cutoff=limit + 1, limit=3)
    if key in words:
        return Candidates([words[key]], rule, SURE_IF_CHECKED if len(near) == 1 else SURE)
    if not near or near[0][1] > limit or (entity.others and certainty >= SURE):
        return Candidates([text] if entity.others else [], rule)
    rivals = [words[word] for word, edits, _ in near if edits <= near[0][1] + 1]
    # What was read clearly is what is printed: it may be a word that the dictionary lacks.
    doubtful = certainty >= SURE or entity.others or re.sub(r"\D", "", key) != re.sub(r"\D", "", near[0][0])
    return Candidates(rivals, rule, 2 if doubtful else 0)


def _number(entity: Entity, text: str) -> Candidates:
    factor = Decimal(1)
    for unit in sorted(entity.units, key=len, reverse=True):
        beside = rf"(?i)^{re.escape(unit)}\s*|\s*{re.escape(unit)}\.?$"
        if re.search(beside, text):
            text, factor = re.sub(beside, "", text, count=1), entity.units[unit]
            break
    # At either end a letter may as well be a unit, such as l or G, or a currency sign.
    digits = text[:1] + text[1:-1].translate(AS_DIGITS) + text[1:][-1:].replace("O", "0")
    digits = re.sub(r"\s*([.,])\s*", r"\1", digits)
    readings = {}
    for mark in ".,":
        separator = "[,' ]" if mark == "." else "[.' ]"
        if entity.decimals is not None:  # With these known, a point may stand for a comma, and the reverse.
            separator = "[.,' ]"
        whole = rf"-?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+)"
        fraction = "+" if entity.decimals is None else f"{{1,{max(entity.decimals, 1)}}}"
        if found := re.fullmatch(rf"({whole})(?:[{mark}]([0-9]{fraction}))?", digits):
            if found[2] and entity.decimals == 0:
                continue
            readings[mark] = Decimal(re.sub(r"[.,' ]", "", found[1]) + (f".{found[2]}" if found[2] else ""))
    numbers = [readings[entity.decimal]] if entity.decimal in readings else readings.values()
    return Candidates([f"{number * factor:f}" for number in numbers], "number")


def _code(entity: Entity, text: str) -> Candidates:
    if entity.rule == "hs":
        code = re.sub(r"[\s.,-]", "", text).translate(AS_DIGITS)
        known = code[:6] in hs_descriptions() or code[:2] in ("98", "99")
        return Candidates([code] if known and re.fullmatch(r"[0-9]{6,12}", code) else [], "hs")
    fits = [fit for shape in entity.shapes if (fit := _fit(shape, text))] if entity.shapes else [(0, text)]
    codes = [code for changes, code in fits if changes == min(fits)[0]]
    codes = [text] if text in codes else codes  # Shapes may differ only in their punctuation.
    if not codes or entity.rule in (None, *OWN_RULES):
        return Candidates(codes, "shape")
    passes = check_of(str(entity.rule))
    if sound := [code for code in codes if passes(code)]:
        return Candidates(sound, "shape", SURE_IF_CHECKED)
    # One change in ten passes by chance, and the print itself may be wrong: this is only a suggestion.
    mended = [
        code[:at] + pair.replace(digit, "") + code[at + 1 :]
        for code in codes
        for at, digit in enumerate(code)
        for pair in CONFUSED_DIGITS
        if digit in pair
    ]
    return Candidates([code for code in mended if passes(code)], "check digit", 2)


def _fit(shape: str, text: str) -> tuple[int, str] | None:
    """The text in this shape, after how many of its characters were taken for their look-alikes."""
    given = list(re.sub(r"[\W_]", "", text.replace("|", "I")))
    if len(given) != sum(place.isalnum() or place in "#@*" for place in shape):
        return None
    code, changes = "", 0
    for place in shape:
        if not (place.isalnum() or place in "#@*"):
            code += place
            continue
        read = given.pop(0)
        allowed = {"#": "[0-9]", "@": "[A-Z]", "*": "[0-9A-Z]"}.get(place, place.upper())
        options = [read.replace("l", "I").upper(), read.upper()]
        options += [read.translate(AS_DIGITS), read.translate(AS_LETTERS)]
        if not (chosen := next((option for option in options if re.fullmatch(allowed, option)), None)):
            return None
        code, changes = code + chosen, changes + (chosen != read.upper())
    return changes, code
