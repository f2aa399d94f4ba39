"""Finding the lines of text in a page, or in some of its regions, with DBNet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..features.blocks import cores
from ..features.onnx_models import Session
from ..features.recognition import Grey, packaged_model
from .pages import Box

SCALE = 200 / 72
"""Pixels for each point of an aligned page."""
DETECTED_AT = (0.55, 0.8)
"""Across and down. Stretching parts lines that lie close together."""
PAGE_DETECTED_AT = 1280
SHEET_WIDTH, GAP = 768, 16
REACH = round(5 * SCALE)
"""How far beyond its box a field's ink is followed."""
INK, SMALLEST_LETTER = 170, 3 * SCALE
RULED = 195
"""Lighter than `INK`, or the darker stretches of a faint line would stay behind and be read."""


class Line(NamedTuple):
    image: Grey
    box: Box


@dataclass
class Region:
    lines: list[Line] = field(default_factory=list)
    doubt: str | None = None
    """Why its lines may not be all that it holds."""


def find_boxes(image: Grey) -> NDArray[np.float32]:
    """Each piece of text's four corners, clockwise from the top left."""
    session, outline = _detector()
    padded = np.pad(image, [(0, -side % 32) for side in image.shape], constant_values=255)
    chances = session.run(np.repeat(padded[None, None].astype(np.float32) / 127.5 - 1, 3, axis=1))
    return np.array(outline(chances, padded.shape)[0], np.float32).reshape(-1, 4, 2)


@cache
def _detector() -> tuple[Session, Any]:
    graph = packaged_model("det").read_bytes()
    from rapidocr.ch_ppocr_det.utils import DBPostProcess

    return Session(graph, cores()), DBPostProcess(0.3, 0.5, 1000, 1.6, use_dilation=True)


def page_rows(page: Grey) -> list[list[Line]]:
    """All of a page's text, each piece deskewed, in rows from the top and from the left."""
    shrink = min(PAGE_DETECTED_AT / max(page.shape), 1)
    small = cv2.resize(
        page, [max(round(side * shrink), 1) for side in page.shape[::-1]], interpolation=cv2.INTER_AREA
    )
    rows: list[list[Line]] = []
    for corners in sorted(
        find_boxes(np.asarray(small, np.uint8)) / shrink, key=lambda corners: corners[:, 1].mean()
    ):
        width, height = (max(round(float(np.linalg.norm(corners[0] - corners[at]))), 1) for at in (1, 3))
        upright = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
        matrix = cv2.getPerspectiveTransform(corners, upright)
        image = cv2.warpPerspective(page, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
        line = Line(np.asarray(image, np.uint8), (*corners.min(axis=0), *corners.max(axis=0)))
        if rows and _middle(line.box) - _middle(rows[-1][0].box) < height / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.box[0]) for row in rows]


def _middle(box: Box) -> float:
    return (box[1] + box[3]) / 2


def without_form(page: Grey) -> Grey:
    """An aligned page on white, without its shading and its ruled lines."""

    def only_longer_than(image: Any, height: float, width: float) -> Any:
        size = [round(side * SCALE) | 1 for side in (height, width)]
        return cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones(size, np.uint8))

    flat = cv2.divide(page, only_longer_than(cv2.blur(page, (3, 3)), 8, 8), scale=255)
    across, down = cv2.blur(flat, (3, 1)), cv2.blur(flat, (1, 5))
    ruled = cv2.min(only_longer_than(across, 0, 24), only_longer_than(down, 14, 0)) < RULED
    flat[cv2.dilate(ruled.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0] = 255
    return np.asarray(flat, np.uint8)


class _Ink:
    """The blots that belong to one box, alone on white."""

    def __init__(self, page: Grey, box: Box) -> None:
        inner = np.array(box) * SCALE
        left, top = self.origin = (inner[:2] - REACH).clip(0, np.array(page.shape[::-1]) - 1).astype(int)
        around = page[top : int(inner[3]) + REACH, left : int(inner[2]) + REACH]
        dark = (cv2.GaussianBlur(around, (0, 0), 0.6) < INK).astype(np.uint8)
        _, owners, sizes, centres = cv2.connectedComponentsWithStats(dark)
        within = (centres + self.origin >= inner[:2] - 1) & (centres + self.origin <= inner[2:] + 1)
        blots = np.hstack([sizes[:, :2], sizes[:, :2] + sizes[:, 2:4]])
        tall = (sizes[:, 3] >= SMALLEST_LETTER) & (np.arange(len(sizes)) > 0)
        self.letters, self.beside = (
            blots[tall & within.all(axis=1)],
            blots[tall & within[:, 1] & ~within[:, 0]],
        )
        self.fragments = blots[1:][(~tall & within.all(axis=1))[1:]]
        foreign = (~within.all(axis=1))[owners] & (dark > 0)
        self.image = np.where(cv2.dilate(foreign.astype(np.uint8), np.ones((3, 3), np.uint8)), 255, around)

    def line(self, letters: NDArray[np.int32]) -> Line:
        (left, top), (right, bottom) = letters[:, :2].min(axis=0), letters[:, 2:].max(axis=0)
        across, down = round(0.5 * (bottom - top)), round(0.22 * (bottom - top)) + 1
        # A faint letter falls into fragments. At an end of the line, a digit would be lost with them.
        level = self.fragments[(self.fragments[:, 1] < bottom) & (self.fragments[:, 3] > top)]
        for start, _, end, _ in level[np.argsort(np.abs(level[:, 0] + level[:, 2] - left - right))]:
            if left - across <= end and start <= right + across:
                left, right = min(left, start), max(right, end)
        padded = np.pad(self.image, [(down, down), (across, across)], constant_values=255)
        image = padded[top : bottom + 2 * down, left : right + 2 * across]
        return Line(image, tuple(np.array([left, top, right, bottom]) + np.tile(self.origin, 2)))

    def runs_over(self, letters: NDArray[np.int32]) -> bool:
        """Whether a line goes on beyond the box."""
        (left, top), (right, bottom) = letters[:, :2].min(axis=0), letters[:, 2:].max(axis=0)
        gaps = np.maximum(self.beside[:, 0] - right, left - self.beside[:, 2])
        level = (self.beside[:, 1] < bottom) & (self.beside[:, 3] > top)
        wide = self.beside[:, 2] - self.beside[:, 0] > SCALE * 1.5  # Not the stump of a ruled line.
        return bool((level & wide & (gaps < 0.5 * (bottom - top))).any())


def find_regions(page: Grey, boxes: Sequence[Box]) -> list[Region]:
    """The lines in each box of an aligned page. DBNet sees only their ink, gathered on one small sheet."""
    inks, regions = [_Ink(page, box) for box in boxes], [Region() for _ in boxes]
    filled = [at for at, ink in enumerate(inks) if len(ink.letters)]
    crops = [inks[at].line(inks[at].letters) for at in filled]
    for at, crop, middles in zip(
        filled, crops, _middles_of_rows([crop.image for crop in crops]), strict=True
    ):
        ink, region = inks[at], regions[at]
        centre = _middle(crop.box) - ink.origin[1]
        rows = centre + np.array(middles or [0])
        distances = np.abs((ink.letters[:, 1] + ink.letters[:, 3])[:, None] / 2 - rows)
        usual = np.median(ink.letters[:, 3] - ink.letters[:, 1])
        if (strays := distances.min(axis=1) > usual).any():
            region.doubt = "ink outside its lines"
        for row in np.unique(distances.argmin(axis=1)[~strays]):
            letters = ink.letters[(distances.argmin(axis=1) == row) & ~strays]
            region.lines.append(ink.line(letters))
            region.doubt = "it runs over its box" if ink.runs_over(letters) else region.doubt
    return regions


def _middles_of_rows(crops: list[Grey]) -> list[list[float]]:
    """For each crop, how far below its centre each row of text lies."""
    if not crops:
        return []
    small = [cv2.resize(crop, None, None, *DETECTED_AT, cv2.INTER_AREA) for crop in crops]
    width = max(SHEET_WIDTH, *(image.shape[1] + 2 * GAP for image in small))
    places, (x, y), bottom = np.zeros((len(small), 2), int), (GAP, GAP), 0
    for at in sorted(range(len(small)), key=lambda at: small[at].shape[0]):
        if x + small[at].shape[1] + GAP > width:
            x, y = GAP, bottom + GAP
        places[at] = x, y
        x, bottom = x + small[at].shape[1] + 2 * GAP, y + small[at].shape[0]
    sheet = np.full((bottom + GAP, width), 255, np.uint8)
    for image, (x, y) in zip(small, places, strict=True):
        sheet[y : y + image.shape[0], x : x + image.shape[1]] = image

    corners = find_boxes(sheet)
    lows, highs = corners.min(axis=1), corners.max(axis=1)
    found = []
    for image, (x, y) in zip(small, places, strict=True):
        middles, heights = (lows + highs)[:, 1] / 2 - y, (highs - lows)[:, 1]
        here = (
            (highs[:, 0] > x) & (lows[:, 0] < x + image.shape[1]) & (middles > 0) & (middles < image.shape[0])
        )
        rows: list[float] = []
        for middle, height in sorted(zip(middles[here], heights[here], strict=True)):
            rows += [middle] * int(not rows or middle - rows[-1] > 0.4 * height)
        found.append([(middle - image.shape[0] / 2) / DETECTED_AT[1] for middle in rows])
    return found
