"""The figures of a fit: the chosen keyframes, the topic words, and a map of the vectors."""

from collections import Counter, defaultdict
from pathlib import Path

import polars as pl

from ...training.figures import axes_of, plot_vectors
from .family import UgcFusion
from .training import Study
from .wording import SENTIMENTS, Wording

VIDEOS_SHOWN = 4
PRODUCTS_READ = 500
WORDS_SHOWN = 8


def draw_all(study: Study, model: UgcFusion) -> None:
    context, some = study.context, slice(0, len(study.train), len(study.train) // PRODUCTS_READ + 1)
    _, vectors = model.fuse({source: study.features[source][some] for source in model.card.sources})
    plot_vectors(context.figures, vectors, study.level.targets(study.train[some]), model.classes, "Product")
    if "video" in model.card.sources:
        _keyframes(context.row_figures, study)
    if "reviews" in model.card.sources and model.senses.wording:
        _topics(context.row_figures, model.senses.wording, study.train["reviews"][some])


def _keyframes(folder: Path, study: Study) -> None:
    with axes_of(folder / "keyframes.svg", "Keyframes: a line for each video") as axes:
        for line, video in enumerate(study.files("video")[:VIDEOS_SHOWN]):
            picked = study.keyframes(video)
            for place, (frame, kind) in enumerate(zip(picked["frames"], picked["kinds"], strict=True)):
                axes.imshow(frame, extent=(place, place + 0.95, -line - 0.95, -line))
                axes.text(place + 0.03, -line - 0.9, kind, size="x-small", backgroundcolor="white")
        axes.set(xlim=(0, max(5, axes.dataLim.x1)), ylim=(-VIDEOS_SHOWN, 0))
        axes.set_axis_off()


def _topics(folder: Path, wording: Wording, reviews: pl.Series) -> None:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for _, sentiment, words, _ in wording.chosen_words(reviews):
        for topic, chosen in enumerate(words.T, start=1):
            totals[f"{SENTIMENTS[sentiment]} {topic}"].update(wording.vectors.words[word] for word in chosen)
    lines = [
        f"{name}: {' '.join(word for word, _ in totals[name].most_common(WORDS_SHOWN))}"
        for name in sorted(totals)
    ]
    with axes_of(folder / "topics.svg", "The topic words that most products have") as axes:
        axes.text(0, 1, "\n".join(lines), verticalalignment="top", size="small", linespacing=1.6)
        axes.set_axis_off()
