"""One fit, from top to bottom."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...data.labels import SEPARATOR
from ...errors import InputError, UnavailableError
from ...features.forest import Matrix
from ...features.pretrained import fetch, require
from ...features.vision import CachedVision
from ...features.words import STOP_WORDS, Segmenter
from ...files import hash_file
from ...training.figures import plot_vectors
from ...training.pace import Pace
from ..base import Context, Dataset, Provenance
from . import plots
from .balance import balance, listed_words, nearest_words
from .cascade import NO_HEAD, Cascade
from .deep_forest import grow_deep_forest
from .growth import Rows, grow_cascade
from .photo_encoder import PhotoEncoder, embed_in_time
from .settings import Settings
from .text import Corpus, TextEncoder
from .window import choose_window

VECTORS_SHARE = 0.4
PROJECTION_SHARE = 0.4
"""Of the time left when each begins."""


class Parts(NamedTuple):
    classes: list[str]
    segmenter: Segmenter
    text: TextEncoder
    photos: PhotoEncoder | None
    cascade: Cascade
    provenance: Provenance


class PhotoSide(NamedTuple):
    encoder: PhotoEncoder | None
    train: Matrix
    validation: Matrix
    head: Matrix
    pretrained: dict[str, str]


def fit(dataset: Dataset, settings: Settings, context: Context) -> Parts:
    pace, seed = Pace(context.deadline, context.steps), context.seed
    table = pl.concat([dataset.train, dataset.descriptions], how="diagonal_relaxed").drop_nulls("label")
    if table.is_empty():
        raise UnavailableError("It learns only from rows with a complete label, and there is none.")
    classes = table["label"].unique().sort().to_list()
    thesaurus = _lines(settings.synonyms, "synonyms")
    names = [name.rpartition(SEPARATOR)[2] for name in classes]
    segmenter = Segmenter(names, [*STOP_WORDS, *_lines(settings.stop_words, "stop_words")])
    train, validation = (corpus_of(rows, segmenter, classes) for rows in (table, dataset.validation))

    photos = _fit_photos(table, dataset.validation, train, validation, settings, context, pace)
    context.progress(0.1)

    window, curve = choose_window(train, validation, settings, seed, pace)
    if curve:
        plots.plot_windows(context.figures, curve, window)
    ticks = pace.count("vector_ticks", sys.maxsize, VECTORS_SHARE)
    text = TextEncoder.fit(train, window, settings, seed, ticks)
    context.progress(0.5)

    balanced, sources = train, np.arange(len(table))
    if settings.balance:
        synonyms = listed_words(thesaurus) if settings.synonyms else nearest_words(text.vectors)
        balanced, sources = balance(train, settings.least_rows, settings.most_rows, synonyms, seed)
    vectors = text.encode_as_new(balanced, train)
    plots.plot_balance(context.figures, train.labels, balanced.labels)
    plot_vectors(context.figures, vectors, balanced.labels, classes, "Text")

    rows = Rows(np.hstack([vectors, photos.train[sources]]), balanced.labels, balanced.groups)
    checks = Rows(np.hstack([text.encode(validation.sentences), photos.validation]), *validation[1:])
    if settings.engine == "deep-forest":
        cascade = grow_deep_forest(rows, settings, context, photos.head)
    else:
        cascade = grow_cascade(
            rows,
            checks,
            settings,
            seed,
            pace,
            lambda layer, accuracy: context.report(layer, {"layer_accuracy": accuracy}),
            photos.head,
        )
    context.progress(1)
    lists = {file: hash_file(Path(file)) for file in (settings.stop_words, settings.synonyms) if file}
    provenance = Provenance(pretrained=photos.pretrained | lists, steps=pace.steps)
    return Parts(classes, segmenter, text, photos.encoder, cascade, provenance)


def corpus_of(rows: pl.DataFrame, segmenter: Segmenter, classes: list[str]) -> Corpus:
    positions = {label: position for position, label in enumerate(classes)}
    labels = np.array([positions.get(label, -1) for label in rows["label"]], np.int32)
    return Corpus(segmenter(rows["text"]), labels, rows["group"].to_numpy())


def _fit_photos(
    table: pl.DataFrame,
    validation_table: pl.DataFrame,
    train: Corpus,
    validation: Corpus,
    settings: Settings,
    context: Context,
    pace: Pace,
) -> PhotoSide:
    """Without a readable photo among the training rows, this side has no columns."""
    no_columns = [np.empty((len(rows), 0), np.float32) for rows in (table, validation_table)]
    absent = PhotoSide(None, no_columns[0], no_columns[1], NO_HEAD, {})
    if "image" not in table.columns or table["image"].is_null().all():
        return absent
    require("torch", "lightning", "transformers", "onnx", "onnxruntime")
    from .projection_training import train_projection

    weights = fetch(settings.vision)
    cached = CachedVision(weights, context.cache)
    paths = [*table["image"], *validation_table["image"]]
    learned, checked = np.split(embed_in_time(cached, paths, context.seed, pace), [len(table)])
    if not len(readable := np.flatnonzero(~np.isnan(learned[:, 0]))):
        return absent
    plots.plot_attention(context.row_figures, cached.vision, Path(paths[readable[0]]))

    share = replace(context.with_share(PROJECTION_SHARE), progress=lambda done: context.progress(done / 10))
    trained = train_projection(learned, train, settings, share)
    pace.steps |= trained.steps
    return PhotoSide(
        PhotoEncoder(cached.vision, trained.projection),
        trained.out_of_fold,
        trained.projection.project(checked, validation.sentences),
        trained.head,
        {weights.name: weights.sha256},
    )


def _lines(file: str | None, setting: str) -> list[str]:
    try:
        return Path(file).read_text("utf-8-sig").splitlines() if file else []
    except (OSError, UnicodeError) as error:
        raise InputError(f"The setting `{setting}` must name a UTF-8 text file: {error}") from error
