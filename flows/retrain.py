"""The cycle: validate, snapshot, screen, split, search, train, calibrate, gate, promote, publish."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Task, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from ..components.audit.records import Screening, Version
from ..components.cycle.challenger import Challenger
from ..components.cycle.contest import Contest
from ..components.cycle.outcome import Outcome, outcome
from ..components.cycle.plan import Plan, check_settings
from ..components.cycle.screening import screen as screen_batches
from ..components.cycle.views import update_views
from ..components.data.batches import Receipt, ingest_inbox
from ..components.data.snapshots import take_snapshot
from ..components.errors import DouaneError
from ..components.evaluation.gate import Verdict
from ..components.families import Family
from ..components.progress import say, step
from ..components.registry.tracking import retrain_run
from ..components.workspace import Workspace

P = ParamSpec("P")
R = TypeVar("R")


def uncached(function: Callable[P, R]) -> Task[P, R]:
    """The ledger knows what is done already. Prefect's cache would go by file names."""
    return task(function, cache_policy=NO_CACHE, persist_result=False)


@flow(name="retrain", persist_result=False)
def retrain(
    root: str,
    model: str | None = None,
    families: list[str] | None = None,
    budget_seconds: float | None = None,
    force: bool = False,
) -> list[Outcome]:
    """Take in the inbox, then retrain each model that has something new to learn."""
    workspace = Workspace(Path(root))
    names = workspace.model_names(model)
    for name in names:
        check_settings(workspace, name, families or [])
    budget = budget_seconds or workspace.settings.training.budget.total_seconds()

    validate(workspace)
    snapshot(workspace)
    outcomes, failures = [], []
    for name in names:
        try:
            outcomes.append(_retrain_model(workspace, name, families or [], budget, force))
        except DouaneError as error:
            failures.append(error)  # The other models still get their turn.
    publish(workspace)
    if failures:
        raise type(failures[0])("\n".join(map(str, failures)))
    return outcomes


def _retrain_model(
    workspace: Workspace, name: str, families: list[str], budget: float, force: bool
) -> Outcome:
    with workspace.alone(f"train-{name}") as drafts:
        deadline = time.time() + budget
        screenings = screen(workspace, name, drafts)
        while True:
            plan = split(workspace, name, families)
            if not (plan.has_news() or (force and plan.snapshot)):
                return outcome(plan, None, screenings)
            with retrain_run(workspace, name, plan.version) as run:
                contest = Contest(plan, run, deadline)
                for family in contest.waiting:
                    search(contest, family)
                challenger = calibrate(contest, train(contest), drafts)
                version = promote(challenger, gate(challenger))
            if version:
                return outcome(plan, version, screenings)
            say(f"A person's decision changed {name} during training, so it starts again from there.")
            deadline = time.time() + budget


@uncached
def validate(workspace: Workspace) -> list[Receipt]:
    receipts = ingest_inbox(workspace)
    for receipt in receipts:
        say(str(receipt))
    return receipts


@uncached
def snapshot(workspace: Workspace) -> None:
    take_snapshot(workspace)


@uncached
def screen(workspace: Workspace, name: str, drafts: Path) -> list[Screening]:
    return screen_batches(workspace, name, drafts)


@uncached
def split(workspace: Workspace, name: str, families: list[str]) -> Plan:
    plan = Plan(workspace, name, families)
    if plan.snapshot:
        plan.clear_scratch()
    return plan


@uncached
def search(contest: Contest, family: str) -> None:
    contest.enter(family)


@uncached
def train(contest: Contest) -> Family[Any]:
    return contest.finish()


@uncached
def calibrate(contest: Contest, family: Family[Any], drafts: Path) -> Challenger:
    return Challenger(contest, family, drafts / "version")


@uncached
def gate(challenger: Challenger) -> Verdict:
    return challenger.judge()


@uncached
def promote(challenger: Challenger, verdict: Verdict) -> Version | None:
    return challenger.record(verdict, flow_run.get_id())


@uncached
def publish(workspace: Workspace) -> None:
    with step("Bringing DVC and MLflow up to date"):
        update_views(workspace)
