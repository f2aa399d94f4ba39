"""The recipe: run the frozen backbone once, then teach a head for each kind of field."""

import hashlib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from ...features.blocks import map_threads
from ...features.recognition import Grey, Head, Recogniser, open_line, pretrained_recogniser
from ...files import hash_file, replacing
from ...training.pace import Pace
from ...training.runner import Plan, train
from ..base import Context, Dataset, Provenance
from .lesson import Example, MutualLesson, Spelling
from .networks import PretrainedHead
from .rendering import rendered_line
from .settings import CertificateOcrSettings

BACKBONE_SHARE = 0.4
TRAINING_SHARE = 0.7
"""Of the time left when each begins."""
ROWS_AT_ONCE = 200
VALIDATION_ROWS = 1500
SHARPNESS = (1, 1.2, 1.5)
"""Factors for a head's logits. Distillation flattens them, until right readings look unsure."""


def fine_tune(
    dataset: Dataset, settings: CertificateOcrSettings, context: Context
) -> tuple[Recogniser, Provenance]:
    pretrained, hashes = pretrained_recogniser(settings.weights)
    backbone = _Backbone(pretrained, context.cache / "lines" / next(iter(hashes.values()))[:16])
    pace = Pace(context.deadline, context.steps)
    checks = backbone.labelled(dataset.validation.head(VALIDATION_ROWS))
    taught = _examples(backbone, dataset.train.head(settings.most_rows), settings, pace)

    heads, context = dict(pretrained.heads), context.with_share(TRAINING_SHARE)
    sizes = {kind: len(examples) for kind, examples in sorted(taught.items())}
    for kind in list(sizes):
        share = sizes[kind] / sum(sizes.values())
        del sizes[kind]
        # Each kind has a score of its own, and none says how the whole fit is going.
        stage = replace(context.with_share(share), report=partial(_report, context, kind))
        heads[kind] = _teach(kind, pretrained, taught[kind], checks.get(kind, []), settings, stage, pace)
    return Recogniser(pretrained.backbone, heads), Provenance(pretrained=hashes, steps=pace.steps)


def _report(context: Context, kind: str, step: int, metrics: Mapping[str, float]) -> None:
    context.report(
        step, {name if kind in name else f"{kind}_{name}": value for name, value in metrics.items()}
    )


@dataclass(frozen=True)
class _Backbone:
    """Its features are kept by a picture's content, so a retrain computes only those of new lines."""

    recogniser: Recogniser
    cache: Path

    def labelled(self, rows: pl.DataFrame) -> dict[str, list[Example]]:
        known = set(self.recogniser.heads["text"].alphabet)

        def example(row: tuple[str, str]) -> Example | None:
            text = unicodedata.normalize("NFKC", row[1])
            line = open_line(row[0]) if text and known.issuperset(text) else None
            if line is None:
                return None
            return Example(self._features(line, hash_file(Path(row[0]))), text, text != text.upper())

        examples: dict[str, list[Example]] = {}
        for kind, found in zip(
            rows["text"], map_threads(example, rows.select("image", "label").rows()), strict=True
        ):
            if found:
                examples.setdefault(kind, []).append(found)
        return examples

    def rendered(self, kind: str, number: int) -> Example:
        text, line = rendered_line(kind, number)
        return Example(self._features(line, hashlib.sha256(line.tobytes()).hexdigest()), text, True)

    def _features(self, line: Grey, sha256: str) -> NDArray[np.float16]:
        path = self.cache / f"{sha256}.npy"
        if not path.exists():
            with replacing(path) as draft, draft.open("wb") as file:
                np.save(file, self.recogniser.features(line)[0, :, 0].astype(np.float16))
        return np.asarray(np.load(path))


def _examples(
    backbone: _Backbone, rows: pl.DataFrame, settings: CertificateOcrSettings, pace: Pace
) -> dict[str, list[Example]]:
    """As many labelled rows as there is time for, and rendered ones of their kinds in proportion."""
    examples: dict[str, list[Example]] = {}
    chunks = max(-(-rows.height // ROWS_AT_ONCE), 1)
    for chunk in pace.count("chunks", chunks, BACKBONE_SHARE):
        for kind, found in backbone.labelled(rows[chunk::chunks]).items():
            examples.setdefault(kind, []).extend(found)
        for kind in examples:
            examples[kind] += map_threads(
                partial(backbone.rendered, kind), range(chunk, settings.rendered_rows, chunks)
            )
    return examples


def _teach(
    kind: str,
    pretrained: Recogniser,
    examples: list[Example],
    checks: list[Example],
    settings: CertificateOcrSettings,
    context: Context,
    pace: Pace,
) -> Head:
    torch.manual_seed(context.seed)
    start, alphabet = pretrained.heads["text"]
    head, fresh = PretrainedHead(start), settings.network == "crnn"
    spelling = Spelling([one.text for one in examples], alphabet, head)
    lesson = MutualLesson(head, spelling, examples, checks, settings)
    plan = Plan(
        kind,
        rows=len(lesson.batches),
        epochs=settings.epochs,
        batch_size=1,
        learning_rate=settings.learning_rate * (10 if fresh else 1),
        learning_rates={"guide.": 2e-3},
        patience=4,
        bf16=False,
    )
    pace.steps |= train(lesson, plan, context).steps

    student, own = lesson.graduate, len(spelling.own)
    learned, offsets = student.last.weight.detach().numpy().T, student.last.bias.detach().numpy()

    def calibrated(weight: NDArray[np.float32], bias: NDArray[np.float32], letters: list[str]) -> _Trial:
        heads = (Head(student.neck.graph(head, weight * by, bias * by), letters) for by in SHARPNESS)
        return min((_try(one, checks) for one in heads), key=lambda trial: trial.error)

    minimal = calibrated(learned[:, :own], offsets[:own], [alphabet[at] for at in spelling.own])
    if fresh or settings.minimal_dictionary is True:
        return minimal.head
    weight, bias = head.weight.copy(), head.bias.copy()
    weight[:, spelling.columns], bias[spelling.columns] = learned, offsets
    whole = calibrated(weight, bias, alphabet)
    if settings.minimal_dictionary is False:
        return whole.head
    # A minimal dictionary reads any other character as one of its own, so a tie is not enough.
    gains = minimal.right - whole.right
    helps = bool(gains.sum() > np.sqrt(np.count_nonzero(gains)))
    context.report(0, {"minimal_dictionary_gain": float(gains.sum() / max(len(gains), 1))})
    return (minimal if helps else whole).head


class _Trial(NamedTuple):
    head: Head
    right: NDArray[np.float64]
    """1 or 0 for each line."""
    error: float
    """The squared error of its certainties."""


def _try(head: Head, examples: Sequence[Example]) -> _Trial:
    reader = Recogniser(b"", {"text": head})

    def read(one: Example) -> tuple[bool, float]:
        text, certainty = reader.transcribe(one.features[None, :, None].astype(np.float32), "text")
        return text.upper().replace(" ", "") == one.text.upper().replace(" ", ""), certainty

    right, certainties = np.reshape(map_threads(read, examples), (-1, 2)).T
    return _Trial(head, right, float(np.square(right - certainties).sum()))
