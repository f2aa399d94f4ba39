"""The SROIE receipts as lines to train on and to score."""

import re
from pathlib import Path

import cv2
import polars as pl

from benchmarks.certificates import save
from benchmarks.sets import DATA

SROIE = DATA / "sroie"
READ = ["--task", "read", "--image", "image", "--kind", "text", "--label", "label"]
"""What `init` is told of a table of lines."""


def receipts(split: str) -> pl.DataFrame:
    return pl.read_csv(SROIE / "fields.csv", infer_schema=False).filter(split=split)


def receipt_lines(chosen: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """The true boxes, cut out into `folder`, with the columns of a `Dataset` table."""
    boxes = pl.read_csv(SROIE / "lines.csv.gz", schema_overrides={"text": pl.String}).drop_nulls("text")
    rows = []
    for name in chosen["image"]:
        scan = cv2.imread(str(SROIE / name), cv2.IMREAD_GRAYSCALE)
        for at, line in enumerate(boxes.filter(image=name).iter_rows(named=True)):
            xs, ys = ([max(line[f"{axis}{corner}"], 0) for corner in "1234"] for axis in "xy")
            if (crop := scan[min(ys) : max(ys), min(xs) : max(xs)]).size:
                path = save(crop, folder / f"{Path(name).stem}-{at}.png")
                # The kind of a line is not known before it is read.
                rows.append({"image": str(path), "text": "text", "label": line["text"]})
    return pl.DataFrame(rows)


def error_rate(read: pl.Series | list[str], truth: pl.Series, ignored: str = r"\s") -> float:
    pairs = zip(read, truth, strict=True)
    wrong = [
        re.sub(ignored, "", (one or "").upper()) != re.sub(ignored, "", other.upper()) for one, other in pairs
    ]
    return sum(wrong) / len(wrong)
