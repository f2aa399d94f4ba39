"""Finding a table's header, and its columns by name."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import median_high

from ...errors import InputError, nearest

# How far down a file its header is looked for.
HEAD_ROWS = 200

Row = Sequence[str]


def key(name: str) -> str:
    """What is left of a name without its letter case, width, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def unique_names(header: Row) -> list[str]:
    """The header with blank and repeated names replaced. Every other name stays as it is."""
    names: list[str] = []
    taken, seen = set(header), set()
    for position, own in enumerate(header, start=1):
        name = own
        if not own.strip() or own in seen:
            name = stem = own if own.strip() else f"column_{position}"
            copy = 1
            while name in taken:
                copy += 1
                name = f"{stem}_{copy}"
        seen.add(own)
        taken.add(name)
        names.append(name)
    return names


def matches(name: str, header: Row) -> list[int]:
    """The positions of the columns that answer to a name. Its exact spelling comes first."""
    for spell in (str, key):
        wanted = spell(name)
        if found := [at for at, own in enumerate(header) if spell(own) == wanted]:
            return found
    return [at for at, unique in enumerate(unique_names(header)) if unique == name]


def locate(columns: Sequence[str], header: Row, name: str) -> list[int]:
    """The position of each column, or one error about all that are missing or doubled."""
    names = unique_names(header)
    found = {column: matches(column, header) for column in columns}
    faults = []
    for column, positions in found.items():
        if not positions:
            faults.append(f"{name} has no column {column!r}. {nearest(column, (n[:60] for n in names))}")
        elif len(positions) > 1:
            which = " and ".join(str(at + 1) for at in positions)
            faults.append(f"Columns {which} of {name} are each named {column!r}. Rename all but one.")
    if faults:
        raise InputError(" ".join(faults))
    return [found[column][0] for column in columns]


def count_held(row: Row, columns: Sequence[str]) -> int:
    keys = {key(cell) for cell in row} if columns else set()
    return sum(key(column) in keys for column in columns)


def count_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Row], columns: Sequence[str]) -> int | None:
    """The index of the header among a file's first rows, or None if all are blank.

    It is the first row that names the most of `columns` and is about as full as the rows of the table,
    which titles and export details are not.
    """
    filled = {at: count for at, row in enumerate(rows) if (count := count_filled(row))}
    if not filled:
        return None
    # The later rows speak for the table: in a short file, titles may outnumber its rows.
    usual = median_high(list(filled.values())[len(filled) // 2 :])
    held = {}
    for at in filled:
        held[at] = count_held(rows[at], columns)
        if held[at] == len(columns) and filled[at] >= max(usual, 2):
            break  # No later row could do better.
    most = max(held.values())
    candidates = [at for at in held if held[at] == most]
    if len(rows[candidates[0]]) > 1:
        # However sparse the rows, one cell among several is a title.
        usual = max(usual, 2)
    return next((at for at in candidates if filled[at] >= 0.7 * usual), candidates[0])
