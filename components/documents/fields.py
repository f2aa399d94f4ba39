"""One aligned page's fields: read, corrected, and compared with what the file stores."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..features.recognition import Recogniser
from .graph import Entity, Value
from .lines import SCALE, Line, find_regions, page_rows, without_form
from .look import Matrix
from .pages import Box, Page
from .rules import AS_DIGITS, correct


class Piece(NamedTuple):
    text: str
    certainty: float
    box: Box
    """In the scanned page's pixels."""


class Sheet:
    """A page, with what has been read of it."""

    def __init__(self, page: Page, recogniser: Recogniser) -> None:
        self.page, self.recogniser = page, recogniser

    @cached_property
    def rows(self) -> list[list[Piece]]:
        """The whole page. It takes several times as long as a form's boxes do."""
        rows = page_rows(self.page.image)
        lines = [line for row in rows for line in row]
        pieces = iter(self._read(lines, ["text"] * len(lines), np.eye(3)))
        return [list(islice(pieces, len(row))) for row in rows]

    @property
    def text(self) -> str:
        return "\n".join(" ".join(piece.text for piece in row) for row in self.rows)

    def values(self, entities: Mapping[str, Entity], to_form: Matrix) -> dict[str, Value]:
        """`to_form` leads from the page's pixels to the template's points."""
        boxes = {name: entity.box for name, entity in entities.items() if entity.box}
        to_aligned = np.diag([SCALE, SCALE, 1]) @ to_form
        regions = []
        if boxes:
            size = (np.max(list(boxes.values()), axis=0)[2:] + 30) * SCALE
            aligned = cv2.warpPerspective(
                self.page.image,
                to_aligned,
                size.astype(int).tolist(),
                flags=cv2.INTER_CUBIC,
                borderValue=[255],
            )
            regions = find_regions(without_form(np.asarray(aligned, np.uint8)), list(boxes.values()))
        kinds = [
            entities[name].kind for name, region in zip(boxes, regions, strict=True) for _ in region.lines
        ]
        lines = [line for region in regions for line in region.lines]
        pieces = iter(self._read(lines, kinds, np.linalg.inv(to_aligned)))

        values = {name: self._value(entity, self.rows) for name, entity in entities.items() if not entity.box}
        for (name, box), region in zip(boxes.items(), regions, strict=True):
            value = values[name] = self._value(entities[name], [list(islice(pieces, len(region.lines)))])
            doubt = region.doubt or (region.lines and value.status == "Empty" and "ink that cannot be read")
            if not self._is_scanned(_moved(box, np.linalg.inv(to_form))):
                doubt = "its box is cut off the page"
            if doubt and value.status in ("Valid", "Empty"):
                value.status, value.rule = "Uncertain", doubt
            _compare(entities[name], value, self._stored(box, to_form))
        return {name: values[name] for name in entities}

    def _read(self, lines: list[Line], kinds: Sequence[str], to_page: Matrix) -> list[Piece]:
        texts, certainties = self.recogniser.read([line.image for line in lines], kinds)
        boxes = [_moved(line.box, to_page) for line in lines]
        return list(map(Piece, texts, certainties.tolist(), boxes))

    def _value(self, entity: Entity, rows: list[list[Piece]]) -> Value:
        text, spans = "", []
        for row in rows:
            for piece in row:
                spans.append((len(text), len(text) + len(piece.text), piece))
                text += f"{piece.text} "
            text = f"{text[:-1]}\n"
        start, end = _span(entity, text)
        used = [piece for first, last, piece in spans if first < end and last > start]
        certainty = float(np.prod([piece.certainty for piece in used]))
        value = correct(entity, " ".join(text[start:end].split()), round(certainty, 4))
        if entity.box and text.strip() and start == end:
            value = Value(text.strip(), None, "Invalid", "pattern")
        value.page = self.page.number
        if used:
            corners = np.reshape([piece.box for piece in used], (-1, 2)) / self.page.image.shape[::-1]
            value.box = tuple(np.r_[corners.min(axis=0), corners.max(axis=0)].round(4).tolist())
        return value

    def _is_scanned(self, box: Box) -> bool:
        height, width = self.page.image.shape
        return min(box[0], box[1], width - box[2], height - box[3]) > -SCALE

    def _stored(self, box: Box, to_form: Matrix) -> str:
        """What a PDF's form fields, or else its text layer, hold in a box."""

        def inside(points: NDArray[np.float64]) -> NDArray[np.bool_]:
            moved = _apply(to_form, points)
            return np.asarray(((moved >= box[:2]) & (moved <= box[2:])).all(axis=1))

        page = self.page
        centres = np.reshape([widget.box for widget in page.widgets], (-1, 2, 2)).mean(axis=1)
        typed = " ".join(page.widgets[at].value for at in np.flatnonzero(inside(centres)))
        layer = "".join(np.where(inside(page.centres), list(page.text), " "))
        return " ".join((typed.strip() or layer).split())


def _span(entity: Entity, text: str) -> tuple[int, int]:
    if not entity.pattern:
        return 0, len(text)
    matches = list(re.finditer(entity.pattern, text, re.IGNORECASE | re.MULTILINE))
    found = matches[-1 if entity.last else 0] if matches else None
    return found.span(found.re.groups) if found else (0, 0)


def _compare(entity: Entity, printed: Value, stored: str) -> None:
    """What the file stores settles the doubts of a reading, if that is what is printed."""
    if not (stored := stored[slice(*_span(entity, stored))]):
        return
    exact = correct(entity, stored)

    def shape(text: str) -> str:
        return re.sub(r"\s", "", text.upper().replace("L", "I").translate(AS_DIGITS))

    if shape(stored) == shape(printed.raw) or (exact.value and exact.value == printed.value):
        rule = exact.rule if stored == printed.raw else "stored in the file"
        printed.value, printed.status, printed.rule = exact.value, exact.status, rule
    else:
        printed.status, printed.rule = "Mismatch", f"the file stores {stored!r}"


def _apply(matrix: Matrix, points: NDArray[np.float64]) -> NDArray[np.float64]:
    moved = np.column_stack([points, np.ones(len(points))]) @ matrix.T
    return np.asarray(moved[:, :2] / moved[:, 2:])


def _moved(box: Box, matrix: Matrix) -> Box:
    corners = _apply(matrix, np.array(box, float)[[[0, 1], [2, 1], [2, 3], [0, 3]]])
    return (*corners.min(axis=0), *corners.max(axis=0))
