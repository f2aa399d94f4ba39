"""What a form's page looks like, as ORB keypoints: enough to know it again and to align a scan with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..features.recognition import Grey
from .pages import Box

FORMAT = 1
LONG_SIDE = 1100
PAPER_REACH = LONG_SIDE // 12
"""Within this many pixels of any print there is blank paper."""
GRID = 8
POINTS_IN_A_CELL = 50
LEAST_COVERAGE = 0.6
"""Forms of one office share their heading, so most of the page must be found again."""
TOLERANCE = 2.5
"""In points."""

Matrix = NDArray[np.floating]


class Look(NamedTuple):
    points: NDArray[np.float32]
    descriptors: NDArray[np.uint8]

    @classmethod
    def of(cls, image: Grey, scale: float = 1, without: Sequence[Box] = ()) -> Self:
        """Positions are the image's times `scale`. `without` are the places where copies differ."""
        shrink = LONG_SIDE / max(image.shape)
        size = [max(round(side * shrink), 1) for side in image.shape[::-1]]
        small = cv2.GaussianBlur(cv2.resize(image, size, interpolation=cv2.INTER_AREA), (0, 0), 0.7)
        # ORB's threshold is absolute, so a dim scan would lose the faint print.
        paper = cv2.morphologyEx(small, cv2.MORPH_CLOSE, np.ones((PAPER_REACH, PAPER_REACH), np.uint8))
        small = cv2.divide(small, paper, scale=255)
        mask = np.full_like(small, 255)
        for left, top, right, bottom in (
            (np.array(without).reshape(-1, 4) * shrink / scale).astype(int).clip(0)
        ):
            mask[top:bottom, left:right] = 0
        orb = cv2.ORB.create(12_000, nlevels=5, edgeThreshold=19, scoreType=cv2.ORB_FAST_SCORE)
        found = sorted(orb.detect(small, mask), key=lambda point: -point.response)
        # Left to itself, ORB would spend them all on a coat of arms.
        room = np.full(GRID**2, POINTS_IN_A_CELL)
        kept = []
        for point, cell in zip(found, _cells(np.array([point.pt for point in found])), strict=True):
            room[cell] -= 1
            kept += [point] * int(room[cell] >= 0)
        described, descriptors = orb.compute(small, kept)
        points = np.array([point.pt for point in described], np.float32).reshape(-1, 2)
        return cls((points + 0.5) * scale / shrink, np.asarray(descriptors if kept else [], np.uint8))

    def align(self, scan: "Look") -> tuple[float, Matrix] | None:
        """How much of this look a scan has, and the way from its pixels to this look's positions."""
        if min(len(self.points), len(scan.points)) < GRID:
            return None
        pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(self.descriptors, scan.descriptors, k=2)
        clear = [(one.queryIdx, one.trainIdx) for one, two in pairs if one.distance < 0.85 * two.distance]
        if len(clear) < 4 * GRID:
            return None
        ours, theirs = np.transpose(clear)
        matrix, _ = cv2.findHomography(scan.points[theirs], self.points[ours], cv2.USAC_MAGSAC, TOLERANCE)
        if matrix is None:
            return None
        # The corners of a ruled table look alike, so their matches are never clear. Their place settles them.
        nearest = [[match.trainIdx for match in pair] for pair in pairs]
        places = cv2.perspectiveTransform(scan.points[None], matrix)[0][nearest]
        agreed = (np.linalg.norm(places - self.points[:, None], axis=2) < TOLERANCE).any(axis=1)
        cells = _cells(self.points)
        printed = np.bincount(cells, minlength=GRID**2) >= POINTS_IN_A_CELL / 2
        found = np.bincount(cells[agreed], minlength=GRID**2) >= 2
        coverage = float(found[printed].mean()) if printed.any() else 0
        return (coverage, np.asarray(matrix, np.float64)) if coverage >= LEAST_COVERAGE else None


def _cells(points: NDArray[np.floating]) -> NDArray[np.int64]:
    points = points.reshape(-1, 2)
    column, row = (GRID * points / (points.max(axis=0, initial=0) + 1)).astype(np.int64).T
    return np.asarray(row * GRID + column)


def save_looks(looks: Mapping[int, Look], path: Path) -> None:
    arrays = {
        f"{page}.{name}": array for page, look in looks.items() for name, array in look._asdict().items()
    }
    with path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, format=FORMAT, pages=list(looks), **arrays)


def load_looks(path: Path) -> dict[int, Look]:
    with np.load(path) as arrays:
        if arrays["format"] > FORMAT:
            raise InputError(f"{path} has format {arrays['format']}. Upgrade douane to use it.")
        return {
            int(page): Look(*(arrays[f"{page}.{name}"] for name in Look._fields)) for page in arrays["pages"]
        }
