"""The pages of a PDF, a TIFF or a photo, with whatever text the file stores beside the print."""

import ctypes
import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from ..errors import InputError
from ..features.photos import FORMATS, decode
from ..features.recognition import Grey

LONG_SIDE = 2340
"""Pixels: A4 at 200 dots an inch. Larger pages are scaled down to it."""
MOST_PAGES = 500
MOST_BYTES = 500 * 10**6
MOST_CHARACTERS = 50_000
MOST_XML_BYTES = 2**24

Box = tuple[float, float, float, float]
"""Left, top, right, bottom."""

# It warns that it cannot run XFA. Such forms also have ordinary fields, and those are read.
logging.getLogger("pypdfium2").setLevel(logging.ERROR)


class UnreadableError(InputError):
    def __init__(self, status: Literal["locked", "broken", "too large"], reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Widget(NamedTuple):
    name: str
    value: str
    box: Box


@dataclass(frozen=True)
class Page:
    """Positions are in the image's pixels."""

    number: int
    image: Grey
    points: tuple[float, float]
    """Its width and height on paper. A picture is taken to be as long as A4."""
    xml: bytes = b""
    """The XML files attached to its PDF."""
    widgets: list[Widget] = field(default_factory=list)
    text: str = ""
    """Its text layer."""
    centres: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 2)))
    """Of each character of `text`."""

    @property
    def is_blank(self) -> bool:
        smooth = cv2.medianBlur(cv2.resize(self.image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 3)
        edges = cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, np.ones((15, 15), np.uint8))
        return bool(np.mean(edges > 50) < 1e-4)


def pages_of(path: Path) -> Iterator[Page]:
    """One page at a time. Raises UnreadableError, perhaps after some pages."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UnreadableError("too large", f"It is over {MOST_BYTES // 10**6} MB. Split it.")
        with path.open("rb") as file:
            is_pdf = b"%PDF-" in file.read(1024)
        yield from _pdf_pages(path) if is_pdf else _picture_pages(path)
    except UnreadableError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds.
        if getattr(error, "err_code", None) in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise UnreadableError("locked", "It needs a password. Save a copy without one.") from error
        raise UnreadableError("broken", f"It is no whole PDF, TIFF or photo: {error}") from error


def _check_length(pages: int) -> None:
    if pages > MOST_PAGES:
        raise UnreadableError(
            "too large", f"It has {pages:,} pages, and the limit is {MOST_PAGES}. Split it."
        )


def _picture_pages(path: Path) -> Iterator[Page]:
    with Image.open(path, formats=FORMATS) as stored:
        # In other formats, further frames are an animation or a phone's depth map.
        frames: Any = ImageSequence.Iterator(stored) if stored.format == "TIFF" else [stored]
        _check_length(getattr(stored, "n_frames", 1))
        for number, frame in enumerate(frames, start=1):
            picture = decode(frame, LONG_SIDE).convert("L")
            across, down = frame.info.get("dpi", (1, 1))
            if across and down and across != down and stored.format == "TIFF":  # A fax's dots are oblong.
                picture = picture.resize(
                    (picture.width, round(picture.height * np.clip(across / down, 0.5, 2)))
                )
            picture.thumbnail((LONG_SIDE, LONG_SIDE))
            scale = 842 / max(picture.size)
            yield Page(number, np.asarray(picture), (picture.width * scale, picture.height * scale))


def _pdf_pages(path: Path) -> Iterator[Page]:
    with closing(pdfium.PdfDocument(path)) as document:
        document.init_forms()
        _check_length(len(document))
        if document.formenv:
            pdfium.raw.FPDF_SetFormFieldHighlightAlpha(document.formenv, 0)
        attached = map(document.get_attachment, range(min(document.count_attachments(), 20)))
        xml = b"".join(
            bytes(file.get_data())[:MOST_XML_BYTES]
            for file in attached
            if file.get_name().lower().endswith(".xml")
        )
        for number in range(len(document)):
            with closing(document[number]) as page:
                yield _pdf_page(document, page, number + 1, xml)


def _pdf_page(document: Any, page: Any, number: int, xml: bytes) -> Page:
    bitmap = page.render(scale=LONG_SIDE / max(page.get_size()), grayscale=True)
    converter = bitmap.get_posconv(page)
    origin, across, up = (np.array(converter.to_bitmap(*point)) for point in [(0, 0), (1000, 0), (0, 1000)])

    def in_pixels(boxes: Any) -> NDArray[np.float64]:
        corners = np.reshape(boxes, (-1, 2, 2)) / 1000
        return np.sort(origin + corners @ np.array([across - origin, up - origin]), axis=1)

    def widget(name: str, value: str, box: Box) -> Widget:
        left, top, right, bottom = in_pixels(box).ravel()
        return Widget(name, value, (left, top, right, bottom))

    layer = page.get_textpage()
    count = min(layer.count_chars(), MOST_CHARACTERS)
    codes = [pdfium.raw.FPDFText_GetUnicode(layer, index) for index in range(count)]
    return Page(
        number,
        np.array(bitmap.to_pil().convert("L")),
        page.get_size(),
        xml,
        [widget(*found) for found in _widgets(document, page)],
        "".join(chr(code) if 32 <= code < 0xD800 or 0xE000 <= code < 0xFFFE else " " for code in codes),
        in_pixels([layer.get_charbox(index) for index in range(count)]).mean(axis=1),
    )


def _widgets(document: Any, page: Any) -> Iterator[tuple[str, str, Box]]:
    """The form's text fields and lists."""
    raw, form = pdfium.raw, document.formenv

    def text_from(getter: Any, annotation: Any) -> str:
        buffer = ctypes.create_string_buffer(getter(form, annotation, None, 0))
        getter(form, annotation, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
        return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")

    kinds = {raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX}
    for index in range(raw.FPDFPage_GetAnnotCount(page) if form else 0):
        annotation, box = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        if raw.FPDFAnnot_GetFormFieldType(form, annotation) in kinds and raw.FPDFAnnot_GetRect(
            annotation, box
        ):
            name = text_from(raw.FPDFAnnot_GetFormFieldName, annotation)
            value = text_from(raw.FPDFAnnot_GetFormFieldValue, annotation)
            yield name, value, (box.left, box.bottom, box.right, box.top)
        raw.FPDFPage_CloseAnnot(annotation)
