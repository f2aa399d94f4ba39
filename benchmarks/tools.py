"""What the benchmarks share: a clock, a workspace driven as a user would, and a table of results."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import psutil
import tomlkit
from numpy.typing import NDArray

from benchmarks.sets import RESULTS
from douane.components.families import Family
from tests.site import Site

DOUANE = shutil.which("douane", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
FORMATS = {
    "top1": ("Top-1", ".1%"),
    "top3": ("Top-3", ".1%"),
    "accepted": ("Accepted at 95%", ".1%"),
    "fit_seconds": ("Fit, s", ".1f"),
    "rows_per_second": ("Rows/s", ",.0f"),
    "rows": ("Rows", ","),
    "seconds": ("Seconds", ".1f"),
    "floor": ("Floor, s", ".1f"),
    "ratio": ("Ratio", ".1f"),
    "peak_megabytes": ("Peak MB", ",.0f"),
}

Record = dict[str, Any]


class Stopwatch:
    seconds = 0.0

    def start(self) -> None:
        self._started = time.perf_counter()

    def stop(self) -> None:
        self.seconds = time.perf_counter() - self._started

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def hits(model: Family[Any], rows: pl.DataFrame) -> NDArray[np.bool_]:
    return np.array(model.classes)[model.predict(rows).classes[:, 0]] == rows["label"].to_numpy()


class Workspace:
    """`seconds` and `peak_megabytes` are those of the last command, its children included."""

    def __init__(self, folder: Path, init_arguments: list[str] | None = None) -> None:
        self.folder = folder
        if init_arguments:
            self.run("init", folder, *init_arguments)

    def set_models(self, models: dict[str, Record], **data: object) -> None:
        """Replace the one model that `init` made by copies of it, each with some settings changed."""
        path = self.folder / "douane.toml"
        settings = tomlkit.parse(path.read_text()).unwrap()
        (original,) = settings["models"].values()
        settings["models"] = {name: original | changes for name, changes in models.items()}
        settings["data"] |= data
        path.write_text(tomlkit.dumps(settings))

    def run(self, *arguments: str | Path) -> Any:
        with tempfile.TemporaryFile() as out:
            with Stopwatch() as watch:
                process = psutil.Popen([DOUANE, "-C", self.folder, *arguments, "--json"], stdout=out)
                self.peak_megabytes = _peak_bytes(process) / 1e6
            self.seconds = watch.seconds
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            out.seek(0)
            return json.load(out)

    def predict(self, file: Path, *options: str) -> pl.DataFrame:
        out = self.folder.with_suffix(".predicted.csv")
        self.run("predict", file, "--out", out, *options)
        return pl.read_csv(out, infer_schema=False)


class WorkspaceHere(Workspace):
    """Runs its commands in this process, which spares their start-ups.

    The process's first retrain starts a Prefect API in its workspace, which must stay for the later ones.
    """

    def run(self, *arguments: object) -> Any:
        return Site(self.folder)(*arguments)


def _peak_bytes(process: psutil.Popen) -> int:
    peak = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            members = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in members))
            process.wait(0.1)
    return peak


def report(records: list[Record], name: str) -> None:
    """Print a Markdown table, and keep the figures as JSON."""
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(records, indent=2))
    titles, formats = zip(*(FORMATS.get(key, (key, "")) for key in records[0]), strict=True)
    lines = [titles, ["---"] * len(titles)]
    for record in records:
        cells = zip(record.values(), formats, strict=True)
        lines.append(["-" if value is None else format(value, spec) for value, spec in cells])
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)
