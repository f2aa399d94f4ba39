"""Photos as people save them, decoded to upright RGB."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
MOST_PIXELS = 50_000_000
"""To be decoded. A JPEG is decoded at a reduced scale, so it may have more."""

logger = logging.getLogger(__name__)


def read_photo(path: Path, side: int) -> NDArray[np.uint8] | None:
    """Side x side x 3."""
    photo = open_photo(path, 2 * side)
    return None if photo is None else np.asarray(photo.resize((side, side), Image.Resampling.BILINEAR))


def open_photo(path: Path, enough: int) -> Image.Image | None:
    """None, and a warning, if it cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            return decode(stored, enough)
    except Exception as error:  # Pillow's decoders raise many kinds, SyntaxError among them.
        logger.warning("The photo %s cannot be read, so its row counts as having none: %s", path, error)
        return None


def decode(stored: Image.Image, enough: int) -> Image.Image:
    """Upright RGB, with white behind what is transparent. Sides of `enough` pixels will do."""
    stored.draft(None, (enough, enough))
    if stored.width * stored.height > MOST_PIXELS:
        raise ValueError(f"it has more than {MOST_PIXELS:,} pixels; scale it down")
    photo = ImageOps.exif_transpose(stored)
    if photo.mode.startswith("I;16"):
        # Converting would clip the values instead of scaling them.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")
