"""The recipe: learn to read each source, train the fusion, export it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from ...errors import UnavailableError
from ...features.onnx_models import export
from ...features.photos import read_photo
from ...features.pretrained import fetch
from ...features.videos import read_frames
from ...features.vision import CachedVision, Vision
from ...features.vision_export import load_vision
from ...files import hash_file, hash_folder, hash_value, replacing
from ...training.decisions import Decisions
from ...training.levels import levels_of
from ...training.runner import Plan, train
from ...training.text_networks import VALIDATION_ROWS
from ...training.word_tables import starting_vectors
from ..base import Context, Dataset, Provenance
from .family import Card
from .keyframes import Sorter, derived_frames, labelled_frames
from .network import Fusion, FusionLesson
from .senses import Features, Senses
from .settings import UgcFusionSettings
from .wording import Wording, sentences, single_reviews

EXPORT_SECONDS = 3
FEWEST_STEPS = 10
"""In an epoch: a small dataset gets smaller batches."""
SORTER_PHOTOS = 100
SORTER_VIDEOS = 20
"""Where there are no photos, a frame from the middle of each of these stands in."""


class Study:
    """A dataset's training rows and then its validation rows, read into features."""

    def __init__(self, dataset: Dataset, settings: UgcFusionSettings, context: Context) -> None:
        self.context, self.decisions, self.pretrained = context, Decisions(context), dict[str, str]()
        self.train = pl.concat([dataset.train, dataset.descriptions], how="vertical_relaxed").drop_nulls(
            "label"
        )
        validation = dataset.validation.sort("group", maintain_order=True).head(VALIDATION_ROWS)
        self.rows = pl.concat([self.train, validation], how="vertical_relaxed")
        [self.level] = levels_of(self.train, flat=True)

        sources = [source for source in dict.fromkeys(settings.sources) if _has(self.train, source)]
        wording = self._wording(settings, sources) if {"text", "reviews"} & set(sources) else None
        self.senses = Senses(wording, None, None)
        features = self.senses.features(self.rows, [name for name in sources if name in ("text", "reviews")])
        if {"image", "video"} & set(sources):
            weights = fetch(settings.vision)
            self.pretrained[weights.name] = weights.sha256
            cached = CachedVision(weights, context.cache)
            sorter = self._sorter(settings, cached.vision) if "video" in sources else None
            self.senses = Senses(wording, cached.vision, sorter)
            if "image" in sources:
                features["image"] = self.senses.of_files(self.rows["image"], cached.embed)
            if sorter:
                features["video"] = self.senses.of_files(self.rows["video"], self._videos)
        self.features = {
            name: table for name, table in features.items() if not np.isnan(table[: len(self.train)]).all()
        }
        if not self.features:
            raise UnavailableError(
                f"No training row has a readable source among: {', '.join(settings.sources)}."
            )

    def _wording(self, settings: UgcFusionSettings, sources: Sequence[str]) -> Wording:
        rows = self.train.select({"text", "reviews"} & {"text", *sources})
        texts = pl.concat(
            [rows["text"], *([single_reviews(rows["reviews"])["text"]] if "reviews" in rows else [])]
        )
        vectors, hashes = starting_vectors(settings.vectors, sentences(texts), self.context, self.decisions)
        self.pretrained |= hashes
        return Wording.learn(vectors, rows, settings.topics, settings.topic_words, self.context.seed)

    def _sorter(self, settings: UgcFusionSettings, vision: Vision) -> Sorter | None:
        if settings.frames:
            folder = Path(settings.frames).expanduser()
            examples = list(labelled_frames(folder, vision.side))
            self.pretrained[settings.frames] = hash_folder(folder)
        else:
            photos = [read_photo(path, vision.side) for path in self.files("image")[:SORTER_PHOTOS]]
            if not (shown := [photo for photo in photos if photo is not None]):
                videos = (read_frames(path, vision.side) for path in self.files("video")[:SORTER_VIDEOS])
                shown = [frames[len(frames) // 2] for frames in videos if frames]
            examples = list(derived_frames(shown, self.context.seed))
        return (
            Sorter.learn(examples, vision, (settings.local_frames, settings.global_frames))
            if examples
            else None
        )

    def files(self, source: str) -> list[Path]:
        """Those of the training rows."""
        paths = self.train.get_column(source, default=pl.Series(dtype=pl.String))
        return [Path(path) for path in paths.drop_nulls().unique(maintain_order=True)]

    def keyframes(self, video: Path) -> Any:
        """A video's `frames`, their `kinds` and their `features`. The other trials find them in the cache."""
        vision, sorter = self.senses.vision, self.senses.sorter
        assert vision
        assert sorter
        key = hash_value([hash_file(video), sorter.bias.tolist(), sorter.counts.tolist()])
        if not (path := self.context.cache / "keyframes" / f"{key}.npz").exists():
            picked = sorter.pick(video, vision)
            arrays: Any = (
                picked._asdict()
                if picked
                else {"frames": [], "kinds": [], "features": np.full((1, vision.width), np.nan)}
            )
            with replacing(path) as draft, draft.open("wb") as file:
                np.savez(file, **arrays)
        return np.load(path)

    def _videos(self, paths: list[Path]) -> Any:
        return np.array([self.keyframes(path)["features"].mean(axis=0) for path in paths], np.float32)

    def teach(self, settings: UgcFusionSettings) -> tuple[Card, Senses, bytes]:
        context = self.context.sparing(EXPORT_SECONDS)
        features: Features = {name: self.features[name] for name in self.features if name in settings.sources}
        pixels = self._pixels(features) if settings.train_vision else {}
        eyes = load_vision(fetch(settings.vision)) if pixels else None
        trust = self._trust(features, settings, context.with_share(0.1 if eyes else 0.4))
        fusion = self._fusion(features, len(self.train), settings)
        fusion.trust = trust
        targets = self.level.targets(self.rows)
        lesson = FusionLesson(fusion, features, targets, len(self.train), settings.pearson, eyes, pixels)
        self._train("fusion", lesson, settings, context)
        card = Card(
            classes=self.level.classes,
            provenance=Provenance(pretrained=self.pretrained, steps=self.decisions.steps),
            sources=list(features),
        )
        senses = replace(self.senses, tuned=Vision(*eyes.export()) if eyes else None)
        return card, senses, export(fusion, torch.zeros(2, sum(fusion.sizes)))

    def _trust(self, features: Features, settings: UgcFusionSettings, context: Context) -> torch.Tensor:
        """From a rehearsal, which keeps a quarter of the training products back."""
        kept_back = (self.train["group"].rank("dense") % 4 == 0).to_numpy()
        order, learned = np.argsort(kept_back, kind="stable"), int((~kept_back).sum())
        features = {name: table[order] for name, table in features.items()}
        if len(features) == 1 or any(np.isnan(table[:learned]).all() for table in features.values()):
            return torch.ones(len(features))
        fusion, targets = self._fusion(features, learned, settings), self.level.targets(self.train)[order]
        lesson = FusionLesson(fusion, features, targets[:learned], learned, settings.pearson)
        self._train("rehearsal", lesson, settings, replace(context, progress=lambda share: None))
        tested = slice(learned, learned + VALIDATION_ROWS)
        return fusion.deserved_trust(
            np.hstack([table[tested] for table in features.values()]), targets[tested]
        )

    def _fusion(self, features: Features, rows: int, settings: UgcFusionSettings) -> Fusion:
        torch.manual_seed(self.context.seed)
        return Fusion(
            {name: table[:rows] for name, table in features.items()}, len(self.level.classes), settings
        )

    def _train(self, name: str, lesson: FusionLesson, settings: UgcFusionSettings, context: Context) -> None:
        plan = Plan(
            name,
            rows=lesson.training_rows,
            epochs=settings.epochs,
            batch_size=min(16 if lesson.eyes else 128, lesson.training_rows // FEWEST_STEPS + 1),
            learning_rate=settings.learning_rate,
            learning_rates={"eyes.": 2e-5},
            weight_decay=0.1,
            checks=2,
            bf16=False,
        )
        self.decisions.steps |= train(lesson, plan, context).steps

    def _pixels(self, features: Features) -> dict[str, Callable[[int], Any]]:
        side = self.senses.vision.side if self.senses.vision else 0
        readers: dict[str, Callable[[int], Any]] = {
            "image": lambda row: [read_photo(Path(self.rows["image"][row]), side)],
            "video": lambda row: self.keyframes(Path(self.rows["video"][row]))["frames"],
        }
        return {source: read for source, read in readers.items() if source in features}


def _has(rows: pl.DataFrame, source: str) -> bool:
    if source not in rows:
        return False
    return bool((rows[source].list.len() > 0 if source == "reviews" else rows[source] != "").any())
