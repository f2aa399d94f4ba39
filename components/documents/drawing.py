"""Pages with their boxes drawn, for a person to check."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..files import replacing
from .pages import Box, Page

GOOD, DOUBTFUL = "#1b7340", "#b3261e"


def draw(page: Page, boxes: Iterable[tuple[str, Box, bool]], out: Path) -> None:
    """Each box has a caption, its place in shares of the page, and whether all is well with it."""
    picture = Image.fromarray(page.image).convert("RGB")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(max(picture.size) // 130, 8))
    for caption, box, well in boxes:
        left, top, right, bottom = np.multiply(box, picture.size * 2).tolist()
        colour = GOOD if well else DOUBTFUL
        pen.rectangle((left - 3, top - 3, right + 3, bottom + 3), outline=colour, width=2)
        pen.text(
            (left, top - 4),
            " ".join(caption.split()),
            colour,
            font,
            "ls",
            stroke_width=2,
            stroke_fill="white",
        )
    with replacing(out) as draft:
        picture.save(draft, "PNG")
