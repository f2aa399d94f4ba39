"""The WWV-gcForest paper's comparisons, through `init`, `retrain` and `predict`.

python -m benchmarks.wwv_paper [--comparisons NAME ...] [--models NAME ...] [--folds K] [--whole]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.sets import RESULTS
from benchmarks.tools import Workspace, report
from benchmarks.wwv_tools import MWPD, MYNTRA, ZH, Part, means, scores

Model = dict[str, Any]


def forest(inputs: Model | None = None, **settings: Any) -> Model:
    return {"families": ["wwv-forest"], "settings": {"wwv-forest": settings}, **(inputs or {})}


BERT = {"encoder": "google-bert/bert-base-chinese", "epochs": 3}
PHOTO, BOTH = {"text": [], "image": "image"}, {"image": "image"}
LONG = {"text": ["text", "description"]}
PLAIN = {"window": 5, "join_by_label": False}
SMALL_ZH = Part(ZH, classes=60, rows=1500, test_rows=1000)

COMPARISONS: dict[str, tuple[Part, dict[str, Model]]] = {
    "window": (Part(ZH), {"found": forest(), "plain-5": forest(**PLAIN), "joined-5": forest(window=5)}),
    "inputs": (Part(MYNTRA), {"both": forest(BOTH), "text": forest(), "photo": forest(PHOTO)}),
    "embeddings": (
        SMALL_ZH,
        {
            "plain-5": forest(**PLAIN),
            "found": forest(),
            "fine-tuned-bert": {"families": ["hft-bert"], "trials": 1, "settings": {"hft-bert": BERT}},
        },
    ),
    "cascade": (
        Part(MWPD, rows=5000),
        {
            "found": forest(),
            "unbalanced": forest(balance=False),
            "scanning": forest(scanning=True),
            "plain-5": forest(**PLAIN),
        },
    ),
    "long": (Part(MWPD, rows=2500), {"found": forest(LONG), "plain-5": forest(LONG, **PLAIN)}),
    "vision": (
        Part(MYNTRA, rows=800, test_rows=400),
        {"vit": forest(PHOTO), "resnet": forest(PHOTO, vision="microsoft/resnet-50")},
    ),
}


def measure(
    part: Part, models: dict[str, Model], train: pl.DataFrame, test: pl.DataFrame, cache: Path
) -> list[Model]:
    records = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train.write_csv(folder / "train.csv")
        test.write_csv(folder / "test.csv")
        workspace = Workspace(folder / "workspace", part.labelled.init_arguments(folder / "train.csv"))
        workspace.set_models(models, photos=str(part.labelled.train_file.parent))
        (workspace.folder / ".douane").mkdir(exist_ok=True)
        (workspace.folder / ".douane" / "cache").symlink_to(cache.resolve())
        for model in models:
            workspace.run("retrain", model, "--budget", "2h")
            costs = {"seconds": workspace.seconds, "peak_megabytes": workspace.peak_megabytes}
            predicted = workspace.predict(folder / "test.csv", "--model", model)["predicted"].fill_null("")
            records.append(
                {
                    "Model": model,
                    **scores(test["label"].to_numpy(), predicted.to_numpy()),
                    "Window": _window(workspace.folder / "models" / model),
                    **costs,
                }
            )
            print(records[-1], file=sys.stderr)
    return records


def _window(folder: Path) -> int | None:
    described = [json.loads(path.with_name("model.json").read_text()) for path in folder.rglob("cascade.npz")]
    return described[0]["provenance"]["steps"].get("window") if described else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", nargs="+", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--models", nargs="+", help="only these of each comparison")
    parser.add_argument("--folds", type=int, default=0, help="cross-validate on the training file")
    parser.add_argument("--whole", action="store_true", help="use whole sets in place of samples")
    parser.add_argument(
        "--cache", type=Path, default=RESULTS / "wwv-cache", help="keeps the photos' features"
    )
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    for name in options.comparisons:
        part, models = COMPARISONS[name]
        part = Part(part.labelled) if options.whole else part
        models = {model: models[model] for model in options.models or models}
        runs = [
            run
            for split in part.splits(options.folds)
            for run in measure(part, models, *split, options.cache)
        ]
        report(means(runs), f"wwv-paper-{name}")


if __name__ == "__main__":
    main()
