"""Whether an unattended run should train on what is new, or wait for more."""

from datetime import UTC, datetime, timedelta

from ..audit.history import History
from ..audit.records import Version
from ..data.partition import NOT_LEARNED
from ..settings import ModelSettings
from .plan import Plan


def age(history: History, version: Version) -> timedelta:
    return datetime.now(UTC) - history.entry_of(version).at


def last_trained(history: History, name: str) -> Version | None:
    return next(reversed(history.models[name].versions.values()), None)


def is_too_old(history: History, version: Version | None, settings: ModelSettings) -> bool:
    longest = settings.retrain.max_age
    return bool(version and longest and age(history, version) > longest)


def reason_to_wait(plan: Plan) -> str | None:
    history, policy = plan.history, plan.settings.retrain
    last = last_trained(history, plan.name)
    if not policy.min_new_rows or not last or not plan.champion or is_too_old(history, last, plan.settings):
        return None
    learned = set(history.snapshot_of(last))
    screenings = [plan.state.screenings[batch] for batch in plan.snapshot if batch not in learned]
    rows = sum(screening.new_rows for screening in screenings)
    if (
        rows >= policy.min_new_rows
        or (policy.on_drift and any(screening.drifted for screening in screenings))
        # What a person has asked for does not wait for more rows.
        or any(screening.held for screening in screenings)
        or last.edition != plan.deliveries.edition
        or not learned <= set(plan.snapshot)
        or _learning(ModelSettings.model_validate(last.settings)) != _learning(plan.settings)
    ):
        return None
    return f"It waits for {policy.min_new_rows:,} new rows, and has {rows:,}."


def _learning(settings: ModelSettings) -> dict[str, object]:
    return settings.model_dump(exclude=NOT_LEARNED - {"families"})
