"""The report of a retrain: a view of one version's record and evidence, which can always be made again.

It holds labels and files' names, and no declaration's text: it is shown to people who may not see those.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ..audit.history import History
from ..audit.records import Batch, Screening, Version
from ..evaluation.gate import Comparison, Conditions, Verdict
from ..evaluation.service import precision_in_service, wilson
from ..files import check_folder, write_durably
from ..workspace import Workspace
from .charts import Axis, precision_curve
from .pages import render, render_markdown
from .wording import wording

LISTED = 10
RECENT_FILES = 60
TARIFF_LEVELS = ["Chapter", "Heading", "Subheading", "Tariff line", "Statistical line"]
GOODS = [
    ("Goods that were declared before", "repeat_rows", "repeat_accuracy"),
    ("The same, by using the code from last time", "repeat_rows", "last_time_accuracy"),
    ("New goods", "new_goods_rows", "new_goods_accuracy"),
]
DRIFTS = {
    "words": "unfamiliar words",
    "length": "length of descriptions",
    "labels": "mix of goods",
    "confidence": "the model's confidence",
    "precision": "accepted answers fell short of the promise",
}


def report_path(workspace: Workspace, model: str, version: int) -> Path:
    return workspace.root / "reports" / f"{model}-v{version}.html"


def write_report(workspace: Workspace, history: History, version: Version) -> Path:
    """Write the page into the workspace, unless it is there."""
    path = report_path(workspace, version.model, version.version)
    if not path.exists():
        write_durably(path, Report(workspace, history, version).html().encode())
    return path


@dataclass(frozen=True)
class Score:
    """One model's accuracy on the holdout, with Wilson's interval. Each product counts once towards it."""

    name: str
    accuracy: float
    low: float
    high: float

    @classmethod
    def of(cls, name: str, right: pl.Series, products: int) -> "Score":
        accuracy = int(right.sum()) / len(right)
        return cls(name, accuracy, *wilson(accuracy, products))


@dataclass(frozen=True)
class Delivery:
    batch: Batch
    screening: Screening | None
    used: bool
    verdict: str


class Report:
    def __init__(self, workspace: Workspace, history: History, version: Version) -> None:
        folder = workspace.version_folder(version.model, version.version) / "evidence"
        self._folder = check_folder(folder, version.evidence_sha256)
        self._outcomes = pl.read_parquet(folder / "outcomes.parquet", glob=False)
        self._seen = history.seen_by(version)
        self.version = version
        self.date = history.entry_of(version).at
        self.wording = wording(workspace, history, version)
        gate = self._evidence("gate")
        self.verdict = Verdict.model_validate(gate["verdict"])
        conditions = Conditions.model_validate(gate["conditions"])
        self.margin, self.by_f1 = conditions.settings.margin, conditions.metric == "f1"
        self.gain_in_f1 = conditions.deciding == "f1"
        self.leaderboard, self.classes = self._evidence("leaderboard"), self._evidence("classes")
        self.champion = self._seen.models[version.model].champion
        self.products = self._outcomes["group"].n_unique()

    def html(self) -> str:
        return render("retrain", report=self, axis=Axis.around, listed=LISTED)

    def markdown(self) -> str:
        """The same without charts, for a Prefect artifact."""
        return render_markdown("retrain", report=self, listed=LISTED)

    def _evidence(self, name: str) -> dict[str, Any]:
        document: dict[str, Any] = json.loads((self._folder / f"{name}.json").read_bytes())
        return document

    @property
    def headline(self) -> str:
        new, old = f"version {self.version.version}", self.champion and f"version {self.champion.version}"
        return {
            "promoted": f"Promoted: {new} " + (f"replaces {old}" if old else "is the first in service"),
            "rejected": f"Rejected: {old} stays in service" if old else "Rejected: nothing is in service yet",
            "held": f"Held: a person must approve or reject {new}",
        }[self.version.decision]

    @cached_property
    def names(self) -> dict[str, str]:
        """Of those who answered the holdout, by their column in the outcomes."""
        names = {"challenger": f"Challenger (version {self.version.version})"}
        if self.champion:
            names["champion"] = f"Champion (version {self.champion.version})"
            names["best_earlier"] = f"Best earlier champion (version {self.champion.best_earlier})"
        names["commonest"] = "Always a match" if self.by_f1 else "Always the commonest label"
        return {role: name for role, name in names.items() if role in self._outcomes.columns}

    @property
    def scores(self) -> list[Score]:
        names = self.names if self.products else {}
        return [Score.of(name, self._outcomes[role], self.products) for role, name in names.items()]

    @property
    def comparisons(self) -> list[tuple[str, Comparison]]:
        """Those of all rows, then old and new rows, then the classes where the loss is more than noise."""
        made = [comparison for comparison in self.verdict.comparisons if comparison.groups]
        whole = [(f"Against {self.names[one.rival].lower()}", one) for one in made if one.rows == "all rows"]
        ages = {"the old rows": "On rows from earlier files", "the new rows": "On rows from the new files"}
        classes = [one for one in made if one.rows.startswith("class ") and one.high < 0]
        worst = sorted(classes, key=lambda one: one.difference / one.error)[:3]
        return (
            whole
            + [(ages[one.rows], one) for one in made if one.rows in ages]
            + [(f"On class {self.label(one.rows.removeprefix('class '))}", one) for one in worst]
        )

    @property
    def levels(self) -> list[tuple[str, float]]:
        settings, metrics = self.version.settings, self.version.metrics
        codes = [f"{name} ({2 * depth} digits)" for depth, name in enumerate(TARIFF_LEVELS, start=1)]
        names = enumerate(codes if settings["taxonomy"] else settings["label"], start=1)
        return [
            (name, metrics[key]) for depth, name in names if (key := f"level_{depth}_accuracy") in metrics
        ]

    @property
    def curve(self) -> list[tuple[float, float]]:
        return precision_curve(self._outcomes["confidence"], self._outcomes["challenger"])

    @property
    def worst_classes(self) -> list[dict[str, Any]]:
        return [one for one in self.classes["worst"] if one["right"] < one["rows"]][:LISTED]

    def trials(self, family: str) -> list[dict[str, Any]]:
        return [trial for trial in self.leaderboard["trials"] if trial["family"] == family]

    def label(self, label: str) -> str:
        return f"{label} {self.wording[label]}" if label in self.wording else label

    @cached_property
    def deliveries(self) -> list[Delivery]:
        """Every accepted file, the newest first."""
        state, used = self._seen.models[self.version.model], set(self._seen.snapshot(self.version.model))
        deliveries = []
        for name, batch in reversed(self._seen.batches.items()):
            screening = state.screenings.get(name)
            if withdrawal := self._seen.withdrawn.get(name):
                verdict = f"Withdrawn. {withdrawal.reason}"
            elif hold := state.holds.get(name):
                verdict = f"{'Held' if hold.waiting else 'Rejected'}. {hold.reason}"
            elif screening is None:
                verdict = "Not screened yet."
            else:
                verdict = "Used, after a person approved it." if screening.held else "Used."
                if drifted := [DRIFTS.get(kind, kind) for kind in screening.drifted]:
                    verdict += f" Unlike earlier data: {', '.join(drifted)}."
            deliveries.append(Delivery(batch, screening, name in used, verdict))
        return deliveries

    @property
    def in_service(self) -> dict[str, float]:
        return precision_in_service(self._seen, self.version.model)

    @property
    def goods(self) -> list[tuple[str, float, float]]:
        """The champions on the latest files: a title, the rows, and the share that was right."""
        recent = [one.screening.metrics for one in self.deliveries if one.used and one.screening][
            :RECENT_FILES
        ]
        lines = []
        for title, rows, share in GOODS:
            if total := sum(metrics.get(rows, 0) for metrics in recent):
                right = sum(metrics.get(rows, 0) * metrics.get(share, 0) for metrics in recent)
                lines.append((title, total, right / total))
        return lines

    @property
    def quarantined(self) -> list[tuple[str, str]]:
        """The newest first."""
        return [(refused.file, refused.reason) for refused in reversed(self._seen.quarantined.values())]
