"""A request's rows as the cells of a table, so that they are read as a file's are."""

import base64
import json
import uuid
from collections.abc import Collection, Sequence
from pathlib import Path

from ...components.data.readers.headers import locate, matches
from ...components.data.readers.limits import check_limit
from ...components.errors import InputError
from .questions import Row

Cells = dict[str, list[str | None]]


def pick(
    rows: Sequence[Row], columns: Sequence[str], required: Collection[str], reviews: str | None
) -> Cells:
    """Some columns as text, whatever the case of their names. One that is absent and may be is empty."""
    header = list(dict.fromkeys(name for row in rows for name in row))
    check_limit("The request", len(header), "columns")
    present = [name for name in columns if name in required or matches(name, header)] if rows else []
    cells: Cells = {name: [None] * len(rows) for name in columns}
    for name, position in zip(present, locate(present, header, "The request"), strict=True):
        cells[name] = [_spell(row.get(header[position]), name, name == reviews) for row in rows]
    return cells


def _spell(value: object, column: str, takes_lists: bool) -> str | None:
    match value:
        case str() | None:
            return value or None
        case list() if takes_lists:
            return json.dumps(value)
        case list() | dict():
            raise InputError(f"The column {column!r} takes text or a number, and not a list or an object.")
        case _:
            return None if value != value else str(value).lower().removesuffix(".0")


def unpack_file(source: str, cell: str, folder: Path, row: int) -> str:
    """Write a photo or a video into a folder, and return its name there. A cell is never a path or a URL."""
    from ...components.features.photos import FORMATS, read_photo

    path, what = folder / uuid.uuid4().hex, "photo" if source == "image" else source
    encoded = cell.partition(",")[2] if cell.startswith("data:") else cell
    try:
        path.write_bytes(base64.b64decode("".join(encoded.split()), validate=True))
    except ValueError as error:
        raise InputError(
            f"The {what} in row {row} is not base64. Send its bytes: the service fetches no file or address."
        ) from error
    if source == "image" and read_photo(path, side=1) is None:
        raise InputError(f"The photo in row {row} is damaged, too large, or none of: {', '.join(FORMATS)}.")
    return path.name
