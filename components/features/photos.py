"""Photos as people save them, decoded to upright RGB squares."""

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
    """Side x side x 3, with white behind what is transparent. None, and a warning, if it cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            stored.draft(None, (2 * side, 2 * side))
            if stored.width * stored.height > MOST_PIXELS:
                raise ValueError(f"it has more than {MOST_PIXELS:,} pixels; scale it down")
            photo = _rgb(ImageOps.exif_transpose(stored))
        return np.asarray(photo.resize((side, side), Image.Resampling.BILINEAR))
    except Exception as error:  # Pillow's decoders raise many kinds, SyntaxError among them.
        logger.warning("The photo %s cannot be read, so its row counts as having none: %s", path, error)
        return None


def _rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith("I;16"):
        # Converting would clip the values instead of scaling them.
        photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")
