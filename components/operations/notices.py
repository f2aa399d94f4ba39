"""What waits for a person, and what they should do next. It is read off the ledger, so a kill loses none."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from ..audit.history import History
from ..cycle.policy import age, is_too_old
from ..data.batches import REPORT
from ..faults import redacted
from ..progress import printable
from ..setting_types import spelled
from ..workspace import Workspace


@dataclass(frozen=True)
class Notice:
    key: str
    """The same for as long as the matter stands, so that it is told once."""
    subject: str
    body: str


def _notice(workspace: Workspace, key: str, subject: str, what: str, next_step: str) -> Notice:
    # Names and reasons come from delivered files, and mail and Slack take angle brackets for markup.
    def plain(text: str) -> str:
        return printable(redacted(text)).translate(str.maketrans("<>", "‹›"))

    subject = " ".join(f"douane {workspace.root.name}: {subject}".split())
    return Notice(key, plain(subject), plain(f"{what}\nNext: {next_step}"))


def _command(workspace: Workspace, *words: str) -> str:
    return f"`{shlex.join(['douane', '-C', str(workspace.root), *words])}`"


def notices(workspace: Workspace) -> list[Notice]:
    history = workspace.history()
    found = list(_quarantined(workspace, history))
    for name in workspace.settings.models:
        found += [*_held(workspace, history, name), *_stale(workspace, history, name)]
    return found


def failure(workspace: Workspace, key: str, reason: str, retrying: bool) -> Notice:
    next_step = (
        "Bring the server back. The run is tried again until it works."
        if retrying
        else f"Mend that, then run {_command(workspace, 'retrain')}. A new file or setting starts a run too."
    )
    return _notice(
        workspace, key, "retraining failed", f"{reason}\nThe champions stay in service.", next_step
    )


def _quarantined(workspace: Workspace, history: History) -> Iterator[Notice]:
    for report in sorted(workspace.quarantine.glob(f"*{REPORT}")):
        prefix, _, file = report.name.removesuffix(REPORT).partition("-")
        # An oversized file has a report, but no entry in the ledger.
        reason = record.reason if (record := history.quarantined.get(prefix)) else "It was not read."
        next_step = f"Read {report}, correct the file, and deliver it again."
        yield _notice(workspace, f"quarantine/{prefix}", f"{file} is in quarantine", reason, next_step)


def _held(workspace: Workspace, history: History, name: str) -> Iterator[Notice]:
    def decide(*what: str) -> str:
        approve = _command(workspace, "approve", name, *what, "--reason", "TEXT")
        return f"Run {approve}, or the same with `reject`."

    state = history.models[name]
    if held := state.held_version:
        subject = f"version {held.version} of {name} is held"
        yield _notice(workspace, f"held/{name}/{held.version}", subject, held.reason, decide())
    for batch, hold in state.waiting_batches.items():
        subject = f"{history.batches[batch].file} is held from {name}"
        read = f"Read {workspace.screening_folder(name, batch) / 'report.html'}. " * bool(
            hold.suspects_sha256
        )
        yield _notice(
            workspace, f"held/{name}/{batch}", subject, hold.reason, read + decide("--batch", batch)
        )


def _stale(workspace: Workspace, history: History, name: str) -> Iterator[Notice]:
    settings, champion = workspace.settings.models[name], history.models[name].champion
    if champion and settings.retrain.max_age and is_too_old(history, champion, settings):
        yield _notice(
            workspace,
            f"stale/{name}/{champion.version}",
            f"the champion of {name} is stale",
            f"Version {champion.version} is {age(history, champion).total_seconds() / 86400:.1f} days old, "
            f"and max_age is {spelled(settings.retrain.max_age)}.",
            f"Check that files still arrive. {_command(workspace, 'status')} shows the last ones, "
            "and MLflow shows why later versions were turned down.",
        )
