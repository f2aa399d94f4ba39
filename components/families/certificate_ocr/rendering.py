"""Synthetic lines to train on: random values of each kind, printed and roughened."""

import io
import string
from importlib.util import find_spec
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from ...data.hs import hs_descriptions
from ...features.recognition import Grey

FONTS = [
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-Bold"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralBol", "cmtt10"),
]
"""They come with Matplotlib, so every machine renders the same lines."""


def rendered_line(kind: str, number: int) -> tuple[str, Grey]:
    draw = Random(f"{kind} {number}")
    text = {"code": _code, "number": _number, "text": _words}[kind](draw)
    return text, _printed(text, draw)


def _code(draw: Random) -> str:
    alphabets = [string.digits, string.digits, string.ascii_uppercase, string.ascii_uppercase + string.digits]
    parts = [
        "".join(draw.choices(draw.choice(alphabets), k=draw.randint(1, 7))) for _ in range(draw.randint(1, 4))
    ]
    return draw.choice(["", "-", "-", "/", "/", ".", " "]).join(parts)


def _number(draw: Random) -> str:
    text = f"{10 ** draw.uniform(0, 7):{draw.choice([',', ''])}.{draw.choice([0, 1, 2, 2, 3])}f}"
    text = text.translate(str.maketrans(",.", ".,")) if draw.random() < 0.4 else text
    return draw.choice(["{}"] * 5 + ["{} kg", "{}KG", "{} TONNES", "${}", "-{}", "{} %"]).format(text)


def _words(draw: Random) -> str:
    words = draw.choice(list(hs_descriptions().values())).encode("ascii", "ignore").decode().split()
    start = draw.randrange(len(words))
    words = words[start : start + draw.randint(1, 4)] + [_code(draw)[:8]] * (draw.random() < 0.2)
    text = " ".join(words).strip()
    return draw.choice([text.upper(), text.title(), text])


def _printed(text: str, draw: Random) -> Grey:
    package = find_spec("matplotlib")
    assert package and package.origin
    file = Path(package.origin).with_name("mpl-data") / "fonts" / "ttf" / f"{draw.choice(FONTS)}.ttf"
    font = ImageFont.truetype(file, size := draw.randint(17, 34))
    left, top, right, bottom = map(int, font.getbbox(text))
    image = Image.new("L", (right - left + 1, bottom - top + 1), 255)
    ImageDraw.Draw(image).text((-left, -top), text, draw.randint(0, 90), font)
    image = ImageOps.expand(image, tuple(draw.randint(2, size // 3) for _ in range(4)), 255)
    image = image.resize((round(image.width * draw.uniform(0.8, 1.15)), image.height))
    image = image.filter(ImageFilter.GaussianBlur(draw.uniform(0, 0.045) * size))
    noise = np.random.default_rng(draw.getrandbits(32)).normal(0, draw.uniform(0, 14), image.size[::-1])
    Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8)).save(
        saved := io.BytesIO(), "JPEG", quality=draw.randint(35, 95)
    )
    return np.asarray(Image.open(saved))
