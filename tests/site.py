"""A workspace as a user drives it, and small synthetic declarations to drive it with."""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import polars as pl

from douane.app.cli import main
from douane.components.data.hs import hs_descriptions
from douane.components.workspace import Workspace

GOODS = {
    "020329": "frozen pork loin belly shoulder boneless",
    "020230": "frozen beef steak brisket sirloin minced",
    "090121": "roasted coffee beans arabica espresso ground",
    "090210": "green tea leaves sencha matcha bags",
    "610910": "cotton tshirt knitted crewneck tee jersey",
    "640399": "leather shoes loafers brogues oxford derby",
    "847130": "portable laptop computer notebook tablet ultrabook",
    "851713": "smartphone mobile handset cellular android phone",
}
HEADINGS = {code[:digits] for code in [*GOODS, "0101", "4202", "9403", "9504"] for digits in (2, 4)}
BRANDS = [
    first + second for first in ("al", "bo", "cu", "de", "fi", "go") for second in ("ra", "mex", "lin", "vo")
]


def declarations(count, seed=0, goods=GOODS):
    """Rows with `id`, `text` and `code`. Ids and nearly all texts differ from one seed to the next."""
    draw = random.Random(seed)
    codes = [draw.choice(list(goods)) for _ in range(count)]
    texts = [" ".join(draw.sample(BRANDS, 2) + draw.sample(goods[code].split(), 3)) for code in codes]
    return pl.DataFrame(
        {"id": [f"D{seed}-{number}" for number in range(count)], "text": texts, "code": codes}
    )


def save(rows, path):
    """Write a CSV file that has long been complete, so that nothing waits for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.write_csv(path)
    os.utime(path, (path.stat().st_mtime - 60,) * 2)
    return path


class Site:
    """Runs commands on one workspace: in this process, which is quick, or with `spawn` in another."""

    def __init__(self, root: Path):
        self.root = root
        self.files = root.with_name(f"{root.name}-files")

    @property
    def workspace(self):
        return Workspace(self.root)

    def attempt(self, *arguments):
        """The exit code, standard output and standard error of a command."""
        out, err, code = io.StringIO(), io.StringIO(), 0
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main(["-C", str(self.root), *map(str, arguments)])
            except SystemExit as exit:
                code = exit.code
        return code, out.getvalue(), err.getvalue()

    def __call__(self, *arguments):
        """The JSON of a command that must succeed."""
        code, out, err = self.attempt(*arguments, "--json")
        assert code == 0, err
        return json.loads(out)

    def refusal(self, *arguments, code=2):
        """The message of a command that must fail."""
        actual, out, err = self.attempt(*arguments)
        assert actual == code, out + err
        return err

    def spawn(self, *arguments, **options):
        command = [sys.executable, "-m", "douane.app", "-C", self.root, *map(str, arguments)]
        return subprocess.Popen(
            command, text=True, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        )

    def file(self, rows, name="rows.csv"):
        return save(rows, self.files / name)

    def deliver(self, rows, name):
        return save(rows, self.root / "inbox" / name)

    def init(self, rows, *options):
        options = options or ("--text", "text", "--label", "code", "--taxonomy", self._tariff(), "--id", "id")
        result = self("init", self.root, "--from", self.file(rows, "first.csv"), *options)
        self.configure("# precision = 0.95", "trials = 1\n# precision = 0.95")
        if "hs" in options:
            # Most of a retrain would go on learning the wording of its 5,600 codes well.
            self.configure("trials = 1", "trials = 1\nsettings.linear = { epochs = 1, fan_out = 16 }")
        return result

    def _tariff(self):
        """The part of the Harmonized System that the tests use. All of it would double a retrain's time."""
        lines = [(code, text) for code, text in hs_descriptions().items() if code[:4] in HEADINGS]
        return self.file(pl.DataFrame(lines, ["code", "description"], orient="row"), "tariff.csv")

    def configure(self, old, new):
        settings = self.root / "douane.toml"
        assert old in settings.read_text()
        settings.write_text(settings.read_text().replace(old, new))

    def retrain(self, *arguments):
        """The outcome for the only model."""
        [outcome] = self("retrain", *arguments)
        return outcome

    def model(self):
        """The status of the only model."""
        [model] = self("status")["models"]
        return model

    def predict(self, rows, *options):
        self("predict", self.file(rows, "questions.csv"), "--out", self.files / "answers.csv", *options)
        return pl.read_csv(self.files / "answers.csv", infer_schema=False)
