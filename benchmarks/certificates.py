"""Synthetic certificates: real blank forms, filled with generated values and degraded like scans.

The `train` and `validation` parts share fonts and faults. The `test` part has other fonts, other words and
other faults. It needs the Liberation fonts (Debian's fonts-liberation).
"""

import string
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from random import Random

import cv2
import numpy as np
import pycountry
import pypdfium2 as pdfium
from PIL import Image, ImageDraw, ImageFont
from stdnum import imo, iso6346

from benchmarks.sets import DATA, SETS
from douane.components.data.hs import hs_descriptions
from douane.components.documents.graph import Entity
from douane.components.documents.lines import SCALE
from douane.components.documents.templates import Template, load_templates

TEMPLATES = Path(__file__).with_name("templates")
FORMS = {
    "us-entry-summary": "customs-us-cbp-7501",
    "uk-non-manipulation": "fish-uk-non-manipulation",
    "uk-catch-certificate": "fish-uk-catch-certificate",
    "uk-dairy-australia": "health-uk-dairy-australia",
}
SEEN_FONTS = ["DejaVuSansCondensed", "DejaVuSansMono", "DejaVuSerifCondensed", "DejaVuSansCondensed-Bold"]
TEST_FONTS = [
    "LiberationSans-Regular",
    "LiberationMono-Regular",
    "LiberationSerif-Regular",
    "LiberationSans-Bold",
]
DRAWN_AT = 300 / 72


@dataclass
class Certificate:
    template: Template
    scan: np.ndarray
    to_scan: np.ndarray
    """From the form's points to the scan's pixels."""
    printed: dict[str, list[str]]
    """The lines in each field that was filled."""
    values: dict[str, str]

    def aligned(self) -> np.ndarray:
        matrix = np.diag([SCALE, SCALE, 1]) @ np.linalg.inv(self.to_scan)
        return cv2.warpPerspective(self.scan, matrix, (1750, 2340), flags=cv2.INTER_CUBIC, borderValue=255)


def certificate(part: str, number: int) -> Certificate:
    draw, name = Random(f"{part} {number}"), list(FORMS)[number % len(FORMS)]
    template, page = _templates()[name], _blank(name).copy()
    font, size = draw.choice(TEST_FONTS if part == "test" else SEEN_FONTS) + ".ttf", draw.uniform(8, 10.5)
    printed, values = {}, {}
    for field, (text, value) in _entries(template, draw, part).items():
        if lines := _write(page, template.form.fields[field], text, font, size, draw):
            printed[field], values[field] = lines, value
    scan, matrix = _scanned(np.asarray(page), draw, part)
    return Certificate(template, scan, matrix @ np.diag([DRAWN_AT, DRAWN_AT, 1]), printed, values)


@cache
def _templates() -> dict[str, Template]:
    return {template.name: template for template in load_templates([TEMPLATES])}


@cache
def _blank(name: str) -> Image.Image:
    page = pdfium.PdfDocument(DATA / "trade-docs" / f"{FORMS[name]}.pdf")[0]
    return page.render(scale=DRAWN_AT, grayscale=True, draw_annots=False).to_pil().convert("L")


@cache
def _phrases(part: str) -> list[str]:
    """Real descriptions of goods, in ASCII."""
    rulings = SETS["kcs-rulings"]
    texts = (rulings.test_rows() if part == "test" else rulings.train_rows())["text"]
    return texts.filter(texts.str.contains(r"^[A-Za-z][A-Za-z0-9 ,.()/-]{8,60}$")).to_list()


def _entries(template: Template, draw: Random, part: str) -> dict[str, tuple[str, str]]:
    """What is printed in each field, and its value. Later lines of a table are mostly left empty."""
    fields, rows = template.form.fields, draw.choice([1, 1, 2, 3])
    amounts: dict[str, object] = {}
    for name, entity in sorted(fields.items(), key=lambda item: bool(item[1].at_most or item[1].sum_of)):
        if name[-1].isdigit() and int(name[-1]) > rows:
            continue
        if entity.rule == "date":
            latest = amounts.get(entity.at_most or "", date(2027, 1, 1))
            amounts[name] = latest - timedelta(draw.randrange(900))
        elif entity.kind == "number":
            most = float(amounts.get(entity.at_most or "", 10 ** draw.uniform(1.5, 5.5)))
            drawn = Decimal(f"{most * draw.uniform(0.5, 0.95):.{entity.decimals or draw.choice([0, 1, 2])}f}")
            amounts[name] = sum(amounts[line] for line in entity.sum_of) or drawn
        else:
            amounts[name] = None
    return {name: _spelled(fields[name], amount, draw, part) for name, amount in amounts.items()}


def _spelled(entity: Entity, amount: object, draw: Random, part: str) -> tuple[str, str]:
    if isinstance(amount, date):
        return amount.strftime(draw.choice(entity.formats[:3])), amount.isoformat()
    if isinstance(amount, Decimal):
        # A lone mark before three digits can be read both ways, so mark thousands only with a fraction.
        text = f"{amount:,}" if amount.as_tuple().exponent and draw.random() < 0.5 else str(amount)
        text = text.translate(str.maketrans(",.", ".,")) if draw.random() < 0.25 else text
        return text + (" kg" if "kg" in entity.units and draw.random() < 0.3 else ""), str(amount)
    if entity.rule == "country":
        land = draw.choice(
            [land for land in pycountry.countries if land.name.isascii() and len(land.name) < 25]
        )
        return draw.choice([land.alpha_2, land.name, land.name.upper()]), land.alpha_2
    if entity.rule == "hs":
        code = draw.choice([code for code in hs_descriptions() if len(code) == 6])
        return draw.choice([code, f"{code[:4]}.{code[4:]}"]), code
    if entity.kind == "text":
        words = " ".join(draw.choice(_phrases(part)).split()[: 1 + int(entity.box[2] - entity.box[0]) // 45])
        return (words := draw.choice([str.upper, str])(words)), words
    places = {"#": string.digits, "@": string.ascii_uppercase, "*": string.digits + "ABCDEF"}
    shape = draw.choice(entity.shapes or ["@@@@########", "@@/###/####", "@-#####", "##/#/######"])
    code = "".join(draw.choice(places.get(place, place)) for place in shape)
    if entity.rule == "iso6346":
        code = f"{code[:3]}U{code[4:10]}{iso6346.calc_check_digit(f'{code[:3]}U{code[4:10]}')}"
    if entity.rule == "imo":
        code = code[:-1] + imo.calc_check_digit(code[-7:-1])
    return code, code


def _write(
    page: Image.Image, entity: Entity, text: str, font_name: str, size: float, draw: Random
) -> list[str]:
    """In the largest type up to `size` that fits, and not at all if that is under 7 points."""
    left, top, right, bottom = np.array(entity.box) * DRAWN_AT + np.array([3.5, 1.5, -3.5, -1]) * DRAWN_AT
    for points in np.arange(size, 6.9, -0.5):
        font, lines = ImageFont.truetype(font_name, round(points * DRAWN_AT)), [""]
        for word in text.split() if entity.kind == "text" else [text]:
            if lines[-1] and font.getlength(f"{lines[-1]} {word}") > right - left:
                lines.append("")
            lines[-1] = f"{lines[-1]} {word}".strip()
        room = np.array(
            [right - left - max(map(font.getlength, lines)), bottom - top - 1.15 * font.size * len(lines)]
        )
        if (room >= 0).all():
            x, y = np.array([left, top]) + np.minimum(room, 6 * DRAWN_AT) * [draw.random(), draw.random()]
            for row, line in enumerate(lines):
                ImageDraw.Draw(page).text((x, y + 1.15 * font.size * row), line, draw.randint(0, 50), font)
            return lines
    return []


def _scanned(page: np.ndarray, draw: Random, part: str) -> tuple[np.ndarray, np.ndarray]:
    """All parts are turned, blurred and noisy. Only the test's are also skewed, shaded, specked and JPEGs."""
    random, (height, width) = np.random.default_rng(draw.getrandbits(32)), page.shape
    scale = draw.uniform(150, 240) / 300
    matrix = np.vstack(
        [cv2.getRotationMatrix2D((width / 2, height / 2), draw.uniform(-2, 2), 0.96), [0, 0, 1]]
    )
    if part == "test":
        matrix[2, :2] = random.uniform(-6e-6, 6e-6, 2)
    turned = cv2.GaussianBlur(
        cv2.warpPerspective(page, matrix, (width, height), borderValue=255), (0, 0), draw.uniform(0.5, 1.3)
    )
    scan = cv2.resize(turned, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(np.float32)
    if part == "test":
        scan *= cv2.resize(random.uniform(0.72, 1, (3, 3)), scan.shape[::-1], interpolation=cv2.INTER_CUBIC)
        scan[random.random(scan.shape) < 1e-4] = 60
    scan = (scan + random.normal(0, draw.uniform(2, 9), scan.shape)).clip(0, 255).astype(np.uint8)
    if part == "test":
        scan = cv2.imdecode(
            cv2.imencode(".jpg", scan, [cv2.IMWRITE_JPEG_QUALITY, draw.randint(45, 85)])[1], 0
        )
    return scan, np.diag([scale, scale, 1]) @ matrix


def save(image: np.ndarray, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), image, [cv2.IMWRITE_PNG_COMPRESSION, 1])
    return path
