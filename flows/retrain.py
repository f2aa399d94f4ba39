"""The cycle: validate, snapshot, screen, split, search, train, calibrate, gate, promote, publish."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Task, flow, get_run_logger, task, unmapped
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from ..components.audit.records import Screening, Version
from ..components.cycle.challenger import Challenger
from ..components.cycle.contest import Contest
from ..components.cycle.outcome import Outcome, outcome
from ..components.cycle.plan import Plan, check_settings
from ..components.cycle.policy import reason_to_wait
from ..components.cycle.screening import screen as screen_batches
from ..components.cycle.views import update_views
from ..components.data.batches import ingest_inbox
from ..components.errors import DouaneError
from ..components.evaluation.gate import Verdict
from ..components.families import Family
from ..components.faults import PassingError, described, explained
from ..components.operations.backup import back_up, check_not_behind
from ..components.operations.bucket_inbox import BucketInbox, Delivery
from ..components.progress import say, step
from ..components.registry.tracking import retrain_run
from ..components.reports.retrain import Report
from ..components.workspace import Workspace
from .cluster import open_bench

P = ParamSpec("P")
R = TypeVar("R")


def uncached(function: Callable[P, R]) -> Task[P, R]:
    """The ledger knows what is done already. Prefect's cache would go by file names."""
    return task(cache_policy=NO_CACHE, persist_result=False)(explained(function))


@flow(name="retrain", persist_result=False)
@explained
def retrain(
    root: str,
    model: str | None = None,
    families: list[str] | None = None,
    budget_seconds: float | None = None,
    force: bool = False,
    unattended: bool = False,
) -> list[Outcome]:
    """Take in the inbox, then retrain each model that has something new to learn."""
    workspace = Workspace(Path(root))
    names = workspace.model_names(model)
    for name in names:
        check_settings(workspace, name, families or [])
    budget = budget_seconds or workspace.settings.training.budget.total_seconds()

    fetched = validate(workspace)
    snapshot(workspace, fetched)
    outcomes, failures = [], []
    for name in names:
        try:
            outcomes.append(_retrain_model(workspace, name, families or [], budget, force, unattended))
            get_run_logger().info("%s: %s. %s", name, outcomes[-1].decision, outcomes[-1].reason)
        except PassingError:
            raise
        except Exception as error:
            failures.append(error)  # The other models still get their turn.
    publish(workspace)
    if len(failures) > 1:
        kind = type(failures[0]) if isinstance(failures[0], DouaneError) else DouaneError
        raise kind("\n".join(map(described, failures))) from failures[0]
    if failures:
        raise failures[0]
    return outcomes


@explained
def _retrain_model(
    workspace: Workspace, name: str, families: list[str], budget: float, force: bool, unattended: bool
) -> Outcome:
    with workspace.alone(f"train-{name}") as drafts:
        deadline = time.time() + budget
        screenings = screen(workspace, name, drafts)
        while True:
            plan = split(workspace, name, families)
            if not (plan.has_news() or (force and plan.snapshot)):
                return outcome(plan, None, screenings)
            if unattended and not force and (wait := reason_to_wait(plan)):
                return outcome(plan, None, screenings, wait)
            with (
                retrain_run(workspace, name, plan.version) as run,
                open_bench(workspace.settings.training, budget) as bench,
            ):
                contest = Contest(plan, run, deadline, bench)
                for together in contest.rounds():
                    _search_all(contest, together)
                challenger = calibrate(contest, train(contest), drafts)
                version = promote(challenger, gate(challenger))
            if version:
                report(workspace, version)
                return outcome(plan, version, screenings)
            say(f"A person's decision changed {name} during training, so it starts again from there.")
            deadline = time.time() + budget


def _search_all(contest: Contest, families: list[str]) -> None:
    if len(families) == 1:
        search(contest, families[0])
        return
    searches = search.map(unmapped(contest), families)
    searches.wait()  # For all of them, so that one's failure finds the others' trials saved.
    searches.result()


@uncached
def validate(workspace: Workspace) -> list[Delivery]:
    """Returns what was fetched from the bucket."""
    check_not_behind(workspace)
    bucket = BucketInbox(workspace)
    fetched = bucket.deliveries()
    for receipt in [*ingest_inbox(workspace), *bucket.ingest(fetched)]:
        say(str(receipt))
        get_run_logger().info("%s: %s", receipt.file, receipt.status)
    return fetched


@uncached
def snapshot(workspace: Workspace, fetched: list[Delivery]) -> None:
    back_up(workspace)
    BucketInbox(workspace).remove(fetched)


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
def report(workspace: Workspace, version: Version) -> None:
    text = Report(workspace, workspace.history(), version).markdown()
    create_markdown_artifact(text, description=f"Version {version.version}: {version.decision}")


@uncached
def publish(workspace: Workspace) -> None:
    with step("Bringing DVC and MLflow up to date"):
        update_views(workspace)
