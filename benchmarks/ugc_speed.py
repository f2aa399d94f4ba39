"""How fast `ugc-fusion` answers beside ViLT, and how fast it picks keyframes.

python -m benchmarks.ugc_speed
"""

import tempfile
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image
from transformers import AutoTokenizer, ViltConfig, ViltModel

from benchmarks.sets import DATA
from benchmarks.tools import Stopwatch, report
from benchmarks.ugc_peers import TEXT_TOKENS
from benchmarks.ugc_sets import folds, icecream
from douane.components.families import Context
from douane.components.families.ugc_fusion import UgcFusion
from douane.components.families.ugc_fusion.keyframes import Sorter, derived_frames
from douane.components.features.photos import read_photo
from douane.components.features.pretrained import fetch
from douane.components.training.encoders import SMALL_ENGLISH

PRODUCTS = 32


def vilt_speed(texts: list[str], photos: list[str], batch: int) -> float:
    """ViLT's own architecture with random weights, which take as long as trained ones."""
    model, tokenizer = ViltModel(ViltConfig()).eval(), fetch(SMALL_ENGLISH).load(AutoTokenizer)
    size = (model.config.image_size,) * 2

    def answer(start: int) -> None:
        part = slice(start, start + batch)
        words = tokenizer(
            texts[part], padding=True, truncation=True, max_length=TEXT_TOKENS, return_tensors="pt"
        )
        pixels = np.stack([Image.open(path).convert("RGB").resize(size) for path in photos[part]])
        with torch.inference_mode():
            model(**words, pixel_values=torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1)

    answer(0)
    with Stopwatch() as watch:
        for start in range(0, len(texts), batch):
            answer(start)
    return len(texts) / watch.seconds


def main() -> None:
    dataset, test = next(folds(icecream()))
    test = test.head(PRODUCTS)
    with tempfile.TemporaryDirectory() as folder:
        model = UgcFusion.fit(dataset, UgcFusion.Settings(), Context(Path(folder), Path(folder)))
    model.predict(dataset.train.head(2))
    records = []
    for batch in (1, 16):
        with Stopwatch() as watch:
            for part in test.iter_slices(batch):
                model.predict(part)
        peer = vilt_speed(test["text"].to_list(), test["image"].to_list(), batch)
        ours = len(test) / watch.seconds
        records.append(
            {
                "Batch": batch,
                "Ours, a second": round(ours, 1),
                "ViLT": round(peer, 1),
                "Times": round(ours / peer, 1),
            }
        )
    report(records, "ugc-speed")

    vision, records = model.senses.vision, []
    photos = [read_photo(Path(path), vision.side) for path in dataset.train["image"][:100]]
    sorter = Sorter.learn(list(derived_frames(photos, seed=0)), vision, (3, 2))
    for path in sorted((DATA / "videos").glob("*.mp4")):
        with av.open(path) as video, Stopwatch() as watch:
            picked, length = sorter.pick(path, vision), video.duration / 1e6
        speed = round(length / watch.seconds)
        records.append({"Video": path.name, "Keyframes": ", ".join(picked.kinds), "Times real time": speed})
    report(records, "ugc-keyframes")


if __name__ == "__main__":
    main()
