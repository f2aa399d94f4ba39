"""The HFT-BERT paper's table, through `init`, `retrain` and `predict`, on parts that two cores can train.

python -m benchmarks.hft_table [--parts NAME ...] [--rows N] [--epochs N] [--layers N]
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.sets import SETS, LabelledSet
from benchmarks.tools import Workspace, report
from douane.components.data.labels import SEPARATOR, code_path
from douane.components.training.encoders import SMALL_MULTILINGUAL

MODELS = {
    "Flat-CNN": ("hft-cnn", {"variant": "flat"}),
    "Hier-CNN": ("hft-cnn", {"variant": "hier"}),
    "HFT-CNN": ("hft-cnn", {"variant": "hft"}),
    "Flat-BERT": ("hft-bert", {"flat": True}),
    "HFT-BERT": ("hft-bert", {}),
}
TEST_ROWS = 3000
LONG_TOKENS = 200


@dataclass(frozen=True)
class Part:
    labelled: LabelledSet
    tops: tuple[str, ...] = ()
    """Keep only these top categories."""
    share: float = 1
    """Of `--rows`."""
    models: tuple[str, ...] = tuple(MODELS)
    long: bool = False
    only: str | None = None
    """Of the rows drawn, keep one top category."""

    def rows(self, file: Path, count: int) -> pl.DataFrame:
        rows, first = pl.read_csv(file, infer_schema=False), pl.col(self.labelled.labels[0])
        top = first.str.head(2) if self.labelled.hs else first
        rows = rows.filter(top.is_in(self.tops)) if self.tops else rows
        rows = rows.drop_nulls("text").sample(fraction=1, shuffle=True, seed=0).head(count)
        return rows.filter(top == self.only) if self.only else rows


ZH = Part(SETS["zh-products"], tops=("家用电器", "数码"))
FEW_OFFERS = Part(SETS["mwpd2020"], share=0.4, models=("Flat-CNN", "HFT-CNN", "HFT-BERT"))
PARTS = {
    "zh-products": ZH,
    "zh-products-first": replace(ZH, only=ZH.tops[0], models=("Flat-CNN", "HFT-CNN", "HFT-BERT")),
    "zh-products-second": replace(ZH, only=ZH.tops[1], models=("Flat-CNN", "HFT-CNN", "HFT-BERT")),
    "kcs-rulings": Part(SETS["kcs-rulings"], tops=("39", "84", "85", "90")),
    "mwpd2020": Part(SETS["mwpd2020"]),
    "mwpd2020-titles": FEW_OFFERS,
    "mwpd2020-descriptions": replace(FEW_OFFERS, long=True),
}


def model_settings(part: Part, model: str, options: argparse.Namespace) -> dict[str, Any]:
    family, settings = MODELS[model]
    if family == "hft-bert":
        settings = settings | {"epochs": options.epochs, "layers": options.layers}
        settings |= {"encoder": SMALL_MULTILINGUAL} if part.labelled.name == "zh-products" else {}
    if part.long:
        settings = settings | {"max_tokens" if family == "hft-bert" else "max_words": LONG_TOKENS}
    return {"families": [family], "settings": {family: settings}}


def measure(name: str, options: argparse.Namespace, folder: Path) -> list[dict[str, Any]]:
    part, train_file, test_file = PARTS[name], folder / "train.csv", folder / "test.csv"
    part.rows(part.labelled.train_file, int(options.rows * part.share)).write_csv(train_file)
    part.rows(part.labelled.test_file, TEST_ROWS).write_csv(test_file)
    texts = ["--text", "description"] if part.long else []
    workspace = Workspace(folder / "workspace", [*part.labelled.init_arguments(train_file), *texts])
    workspace.set_models({model: model_settings(part, model, options) for model in part.models})
    workspace.run("retrain", "--budget", "1h")

    truth, records = part.labelled.rows(test_file)["path"], []
    for model in part.models:
        predicted = workspace.predict(test_file, "--model", model)["predicted"]
        if part.labelled.hs:
            paths = predicted.to_frame().select(code_path(pl.first())).to_series()
            second = paths.list.get(1)
        else:
            second = predicted.str.split(SEPARATOR).list.head(2).list.join(SEPARATOR)
        records.append(
            {
                "Part": name,
                "Model": model,
                "Test rows": len(truth),
                "Level 2": f"{(second == truth.list.get(1)).mean():.1%}",
                "Level 3": f"{(predicted == truth.list.last()).mean():.1%}",
            }
        )
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rows", type=int, default=3000, help="delivered for training")
    parser.add_argument("--epochs", type=float, default=3, help="of the BERT models")
    parser.add_argument("--layers", type=int, default=6, help="of the BERT models")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            report(measure(name, options, Path(folder)), f"hft-table-{name}")


if __name__ == "__main__":
    main()
