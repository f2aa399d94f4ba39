"""People's decisions: approve, reject and roll back. None of them waits for a training run."""

import os
import pwd
import socket
from collections.abc import Sequence
from typing import Literal

from ..errors import InputError
from ..workspace import Workspace
from .history import History
from .records import Ruling


def who() -> str:
    """The account that the team's MLflow has authenticated, or without one the operating system's."""
    if os.environ.get("MLFLOW_TRACKING_URI", "").startswith(("http://", "https://")):
        from ..registry.accounts import authenticated_account

        if account := authenticated_account(os.environ["MLFLOW_TRACKING_URI"]):
            return account
    # By the user id, since anyone can set USER or LOGNAME.
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"uid-{os.getuid()}"
    return f"{user}@{socket.gethostname()}"


def stated(reason: str) -> str:
    if not reason.strip():
        raise InputError("Say why with --reason: auditors will read it.")
    return reason.strip()


def rule(
    workspace: Workspace,
    action: Literal["approve", "reject"],
    model: str,
    reason: str,
    batches: Sequence[str] = (),
    every_batch: bool = False,
) -> Ruling:
    """Decide on some held batches. If none is named: on the held version, or else on the one held batch."""
    person = who()
    with workspace.ledger.writing() as append:
        history = workspace.history()
        held = None if batches or every_batch else history.models[model].held_version
        if held and action == "approve" and history.is_tainted(held):
            raise InputError(f"Version {held.version} learned from a withdrawn batch. Run `douane retrain`.")
        ruling = Ruling(
            model=model,
            action=action,
            version=held.version if held else None,
            batches=[] if held else _held_batches(history, model, batches, every_batch),
            who=person,
            reason=stated(reason),
        )
        append(ruling)
    return ruling


def _held_batches(history: History, model: str, names: Sequence[str], every_batch: bool) -> list[str]:
    state = history.models[model]
    if names:
        named = list(dict.fromkeys(history.find_batch(name).batch for name in names))
        if free := [batch for batch in named if batch not in state.holds]:
            raise InputError(f"Batch {free[0]} is not held for {model}. `douane status` shows what is.")
        return named
    waiting = list(state.waiting_batches)
    if not waiting:
        raise InputError(f"Nothing is held for {model}.")
    if len(waiting) > 1 and not every_batch:
        listed = ", ".join(f"{batch} ({history.batches[batch].file})" for batch in waiting)
        raise InputError(f"Several batches are held for {model}: {listed}. Add --batch ID, or --all.")
    return waiting


def roll_back(workspace: Workspace, model: str, reason: str) -> Ruling:
    """Return to the champion before, and hold the batches that only the bad one learned from."""
    person = who()
    with workspace.ledger.writing() as append:
        history = workspace.history()
        bad = history.champion(model)
        earlier = reversed(history.models[model].champions[:-1])
        restored = next((version for version in earlier if not history.is_tainted(version)), None)
        if restored is None:
            raise InputError(f"{model} has no sound champion before version {bad.version} to return to.")
        behind = set(history.snapshot_of(bad)) - set(history.snapshot_of(restored))
        ruling = Ruling(
            model=model,
            action="rollback",
            version=restored.version,
            batches=[batch for batch in history.snapshot(model) if batch in behind],
            who=person,
            reason=stated(reason),
        )
        append(ruling)
    return ruling
