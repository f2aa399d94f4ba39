"""What the benchmarks of hft-bert, hft-cnn and the ensemble share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import tomlkit
from numpy.typing import NDArray

from benchmarks.linear import report
from douane.components.families import Family

__all__ = ["Stopwatch", "Workspace", "hits", "report"]

DOUANE = Path(sys.executable).with_name("douane")


class Stopwatch:
    """Wall time, and the CPU time of this process and its children, which other work hardly disturbs."""

    seconds = cpu_seconds = 0.0

    def start(self) -> None:
        self._started = time.perf_counter(), sum(os.times()[:4])

    def stop(self) -> None:
        self.seconds = time.perf_counter() - self._started[0]
        self.cpu_seconds = sum(os.times()[:4]) - self._started[1]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def hits(model: Family[Any], rows: pl.DataFrame) -> NDArray[np.bool_]:
    return np.array(model.classes)[model.predict(rows).classes[:, 0]] == rows["label"].to_numpy()


class Workspace:
    """A workspace that is driven through the command line, as a user would."""

    def __init__(self, folder: Path, init_arguments: list[str]) -> None:
        self.folder = folder
        subprocess.run([DOUANE, "init", folder, *init_arguments], check=True, stdout=sys.stderr)

    def set_models(self, models: dict[str, dict[str, Any]]) -> None:
        """Replace the one model that `init` made by copies of it, each with some settings changed."""
        path = self.folder / "douane.toml"
        settings = tomlkit.parse(path.read_text()).unwrap()
        (original,) = settings["models"].values()
        settings["models"] = {name: original | changes for name, changes in models.items()}
        path.write_text(tomlkit.dumps(settings))

    def run(self, *arguments: str | Path) -> Any:
        return json.loads(subprocess.check_output([DOUANE, "-C", self.folder, *arguments, "--json"]))

    def predict(self, file: Path, *options: str) -> pl.DataFrame:
        out = self.folder.with_suffix(".predicted.csv")
        out.unlink(missing_ok=True)
        self.run("predict", file, "--out", out, *options)
        return pl.read_csv(out, infer_schema=False)
