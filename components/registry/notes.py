"""What MLflow says to a stakeholder. It shows descriptions as Markdown, so users' text is escaped."""

from typing import Any

from ..audit.records import Screening, Version
from ..reports.pages import percent, plain
from ..settings import SOURCES

# The UI makes a section of what precedes the slash, sorts the sections, and titles each chart with the rest.
CHARTS = {
    "accuracy": "1 Quality/Right answers",
    "f1": "1 Quality/F1",
    "accepted_precision": "1 Quality/Right among accepted",
    "accepted_share": "2 Accepted/Share accepted",
}
IN_SERVICE = {
    "service_precision": "1 Quality/Right among accepted in service",
    "service_low": "1 Quality/Right among accepted in service - at least",
    "service_high": "1 Quality/Right among accepted in service - at most",
    "repeat_accuracy": "1 Quality/Right on repeat goods",
    "last_time_accuracy": "1 Quality/Right on repeat goods by the code from last time",
    "new_goods_accuracy": "1 Quality/Right on new goods",
    "echoes": "4 Data/Echoes in a file",
}
TIMELINE = """\
Open **Model metrics** for the charts. A step is an entry in the ledger; a chart can show dates instead.

- **Quality** and **Accepted**: "on new files" is the champion on each file as it arrived, before learning \
from it. "On the holdout" is the champion on the rows kept back to test it. "In service" is from \
officers' checks of a random sample, with a 95% interval.
- **Drift**: how unlike the holdout each new file was. Above 0.1 is notable.
- **Data**: the new rows in each file, and all the rows that the champion learned from.
- **Champion**: the version in service. It falls at a rollback."""


def about_model(name: str, settings: dict[str, Any]) -> str:
    inputs = [*settings["text"], *filter(None, map(settings.get, SOURCES))]
    return (
        f"Predicts {plain(' > '.join(settings['label']))} from {plain(', '.join(inputs))}. "
        "The version in service has the alias champion, which only douane moves. "
        f'The run "{plain(name)} over time" charts its progress, and each version\'s run has a report.html.'
    )


def about_version(version: Version, ruling: str | None = None) -> str:
    """`ruling` is what a person has decided about it since."""
    metrics = version.metrics
    note = f"{version.decision.capitalize()}. {plain(version.reason)}"
    if ruling:
        note = f"{plain(ruling[:1000])}\n\nBefore that: {note}"
    if "accuracy" in metrics:
        note += (
            f" It gets {percent(metrics['accuracy'])} right on {metrics['rows']:,.0f} rows that it never "
            f"learned from, and accepts {percent(metrics['accepted_share'])} without review."
        )
    return f"{note} See report.html among the run's artifacts."


def champion_points(champion: Version) -> dict[str, float]:
    return _points(champion.metrics, "on the holdout") | {
        "4 Data/Rows learned from": champion.metrics["training_rows"],
        "5 Champion/Version in service": champion.version,
    }


def file_points(screening: Screening) -> dict[str, float]:
    drift = {
        f"3 Drift/Drift in {name.removeprefix('drift_')}": value
        for name, value in screening.metrics.items()
        if name.startswith("drift_")
    }
    service = {
        chart: screening.metrics[name] for name, chart in IN_SERVICE.items() if name in screening.metrics
    }
    new_rows = {"4 Data/New rows in a file": screening.new_rows}
    return _points(screening.metrics, "on new files") | drift | service | new_rows


def _points(metrics: dict[str, float], where: str) -> dict[str, float]:
    return {f"{chart} {where}": metrics[name] for name, chart in CHARTS.items() if name in metrics}
