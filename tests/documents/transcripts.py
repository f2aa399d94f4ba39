"""Synthetic lines with their transcripts."""

import polars as pl
from PIL import Image

from douane.components.families.certificate_ocr.rendering import rendered_line


def lines(folder, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in numbers:
        text, line = rendered_line("number", 10_000 + number)
        Image.fromarray(line).save(folder / f"{number}.png")
        rows.append({"image": str(folder / f"{number}.png"), "text": "number", "label": text})
    return pl.DataFrame(rows)


def odd_lines(folder):
    """Lines whose 7 is always transcribed as #, which only training can teach."""
    return lines(folder, range(160)).with_columns(pl.col("label").str.replace_all("7", "#"))


def share_right(texts, rows):
    return (pl.Series(texts).str.replace_all(" ", "") == rows["label"].str.replace_all(" ", "")).mean()
