"""Synthetic products, each of whose sources tells its kind: its words, reviews, photo and video."""

import random

import av
import numpy as np
import polars as pl
from PIL import Image

from tests.site import BRANDS

KINDS = {
    "tea": ("sencha leaves teabags", "brews steeps infusion", (40, 200, 60)),
    "saws": ("blade teeth handsaw", "cuts timber sawdust", (200, 40, 40)),
    "shoes": ("leather loafers brogues", "walks heel laces", (40, 60, 200)),
}


def picture(colour, seed=0, side=64):
    """A chequered patch of one colour, on white."""
    pixels = np.full((side, side, 3), 255, np.uint8)
    squares = np.kron(
        np.random.default_rng(seed).uniform(0.5, 1, (12, 12, 1)), np.ones((side // 16,) * 2 + (1,))
    )
    pixels[side // 8 : -side // 8, side // 8 : -side // 8] = squares * colour
    return pixels


def save_video(path, frames, rate=2, rotation=0):
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", rate=rate, options={"qmax": "3"})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        video.mux(stream.encode())
    return path


def products(folder, count, seed=0):
    """The table of products, whose files are written into `folder`, and the table of their reviews."""
    folder.mkdir(parents=True, exist_ok=True)
    draw, rows, reviews = random.Random(seed), [], []
    for number in range(count):
        kind, name = list(KINDS)[number % len(KINDS)], f"P{seed}-{number}"
        words, remarks, colour = KINDS[kind]
        pixels = picture(colour, seed=1000 * seed + number)
        Image.fromarray(pixels).save(folder / f"{name}.png")
        video = (
            save_video(folder / f"{name}.mp4", [pixels, pixels[::-1].copy()]).name
            if number % 4 == 0
            else None
        )
        text = " ".join(draw.sample(BRANDS, 2) + draw.sample(words.split(), 2))
        rows.append({"id": name, "text": text, "photo": f"{name}.png", "video": video, "kind": kind})
        for stars in draw.sample(range(1, 6), 2):
            remark = " ".join([draw.choice(BRANDS), *draw.sample(remarks.split(), 2)])
            reviews.append({"id": name, "text": remark, "stars": stars})
    return pl.DataFrame(rows), pl.DataFrame(reviews)
