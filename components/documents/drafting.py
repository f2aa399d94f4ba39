"""A first template for a form, and pictures to check it by."""

import re
from pathlib import Path

import numpy as np
import tomlkit

from ..errors import InputError
from ..files import replacing, write_durably
from .drawing import draw
from .graph import Entity
from .look import save_looks
from .pages import pages_of
from .templates import looks_of

HEADING = """\
# Rename the fields, delete those that you do not need, and say what each is: see docs/documents.md.
# A box is [left, top, right, bottom], in points from the page's top left corner.
format = 1
# document = "health certificate"
# country = "GB"
look = {look}

[fields]
"""
GUESSES = ("date", "container", "country", "weight")
"""A field whose name has one of these words is taken for that sort of field."""


def draft_template(form: Path, out: Path) -> dict[str, Entity]:
    """Write `out`, its look beside it, and a picture of each page that has fields."""
    look = out.with_suffix(".npz")
    if out.suffix != ".toml" or out.exists() or look.exists():
        raise InputError(f"{out} must be a new .toml file, with no .npz of its name beside it.")
    fields: dict[str, Entity] = {}
    for page in pages_of(form):
        shares = np.tile(page.image.shape[::-1], 2)
        boxes = {}
        for widget in sorted(page.widgets, key=lambda widget: (round(widget.box[1] / 20), widget.box[0])):
            stem = re.sub(r"\W+", "_", re.sub(r"^.*\]\.|\[\d+\]$", "", widget.name)).strip("_").lower()
            name = next(
                free
                for free in (stem or "field", *(f"{stem}_{n}" for n in range(2, 9999)))
                if free not in fields
            )
            left, top, right, bottom = (
                (widget.box / shares * np.tile(page.points, 2)).round().clip(0).tolist()
            )
            if left < right and top < bottom:
                fields[name], boxes[name] = (
                    Entity(page=page.number, box=(left, top, right, bottom)),
                    widget.box,
                )
        if boxes:
            captions = [(name, tuple(box / shares), True) for name, box in boxes.items()]
            draw(page, captions, out.with_name(f"{out.stem}-{page.number}.png"))
    if not fields:
        raise InputError(
            f"{form} has no fields to fill in. Write its template by hand, with this file as its `look`."
        )

    lines = []
    for name, entity in fields.items():
        line = tomlkit.inline_table()
        line.update({"page": entity.page, "box": [int(side) for side in entity.box or ()]})
        if sort := next((word for word in GUESSES if word in name.split("_")), None):
            line["is"] = sort
        lines.append(f"{tomlkit.key(name).as_string()} = {line.as_string()}\n")
    with replacing(look) as draft:
        save_looks(looks_of(form, fields), draft)
    write_durably(out, (HEADING.format(look=tomlkit.string(look.name).as_string()) + "".join(lines)).encode())
    return fields
