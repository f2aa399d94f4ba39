"""The fusion paper's comparisons, cross-validated. Each fold's features are read once, and shared by all.

python -m benchmarks.ugc_paper [--sets NAME ...] [--no-transformer]
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import ugc_peers
from benchmarks.tools import report
from benchmarks.ugc_sets import SETS, folds
from douane.components.families import Context, Dataset
from douane.components.families.ugc_fusion import UgcFusion
from douane.components.families.ugc_fusion.training import Study

OURS = "`ugc-fusion`"


def answers(
    dataset: Dataset, test: pl.DataFrame, context: Context, transformer: bool
) -> Iterator[tuple[str, ugc_peers.Labels]]:
    study = Study(dataset, UgcFusion.Settings(), context)
    sources = list(study.features)
    tested, labels = study.senses.features(test, sources), study.level.targets(study.train)

    def taught(**changes: object) -> UgcFusion:
        study.context = replace(context, scratch=Path(tempfile.mkdtemp(dir=context.scratch)))
        return UgcFusion(*study.teach(UgcFusion.Settings(**changes)))

    def guesses(model: UgcFusion, without: str | None = None) -> ugc_peers.Labels:
        features = {name: table * np.nan if name == without else table for name, table in tested.items()}
        return model.fuse(features)[0].argmax(axis=1)

    yield "truth", study.level.targets(test)
    whole = taught()
    yield OURS, guesses(whole)
    if "reviews" in sources:
        yield "without the Pearson term", guesses(taught(pearson=0))
    for count in range(1, len(sources)):
        for kept in combinations(sources, count):
            yield f"trained on {' and '.join(kept)}", guesses(taught(sources=kept))
    for source in sources:
        yield f"{source} removed when predicting", guesses(whole, without=source)
    yield "Concatenation", ugc_peers.concatenation(study.features, labels, tested)
    pair = {source: study.features[source] for source in (sources[0], sources[-1])}
    yield "Compact bilinear pooling", ugc_peers.compact_bilinear(pair, labels, tested)
    if transformer and "image" in sources:
        texts = [*study.train["text"], *test["text"]]
        yield (
            "Joint transformer",
            ugc_peers.joint_transformer(texts, study.features, labels, tested, study.context),
        )


def interval(values: np.ndarray, groups: np.ndarray, sign: str = "") -> str:
    """A mean in percent, with a 95% interval that counts a group's rows as one."""
    residuals = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return f"{100 * values.mean():{sign}.1f} ± {196 * np.linalg.norm(residuals) / len(values):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--cache", type=Path, help="keep the photos' features here")
    parser.add_argument("--no-transformer", action="store_true", help="it takes most of the time")
    options = parser.parse_args()
    for name in options.sets:
        given, groups = defaultdict(list), []
        with tempfile.TemporaryDirectory() as folder:
            for dataset, test in folds(SETS[name]()):
                context = Context(Path(tempfile.mkdtemp(dir=folder)), options.cache or Path(folder))
                groups += test["group"].to_list()
                for model, labels in answers(dataset, test, context, not options.no_transformer):
                    given[model] += list(labels)
        truth, groups = np.array(given.pop("truth")), np.array(groups, np.uint64)
        right = {model: (labels == truth).astype(float) for model, labels in given.items()}
        records = [
            {
                "Set": name,
                "Model": model,
                "Accuracy, %": interval(hits, groups),
                "Against ours": interval(hits - right[OURS], groups, "+"),
            }
            for model, hits in right.items()
        ]
        report(records, f"ugc-paper-{name}")


if __name__ == "__main__":
    main()
