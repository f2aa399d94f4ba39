"""The one Optuna search: a family's best settings on the validation rows. It resumes after a kill."""

import json
import math
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import optuna
from optuna.trial import TrialState
from pydantic import BaseModel

from ..families import Context, Dataset, Family, find_family
from ..files import hash_value, settle
from ..tasks import TASKS


class Result(BaseModel):
    """One finished trial. A family's best is its line on the leaderboard."""

    family: str
    settings: dict[str, Any]
    validation_score: float
    """The task's metric."""
    fit_seconds: float
    rows_per_second: float
    megabytes: float


class TrialLog(Protocol):
    def metrics(self, metrics: Mapping[str, float], step: int = 0) -> None: ...

    def files(self, folder: Path) -> None: ...


class Bench:
    """Where fits run: in this process, one at a time."""

    slots = 1

    def fit(self, name: str, settings: Mapping[str, Any], dataset: Dataset, context: Context) -> Result:
        return fit_once(name, settings, dataset, context)

    def finish(self, name: str, model: Family[Any], dataset: Dataset, context: Context) -> Family[Any]:
        return model.finish(dataset, context)


@dataclass(frozen=True)
class Search:
    family: str
    study: str
    storage: str | optuna.storages.BaseStorage
    fixed: Mapping[str, Any]
    trials: int
    log: Callable[[str, Mapping[str, Any]], AbstractContextManager[TrialLog]]
    """Opens the record of a trial, given its name and settings."""
    hopeless_below: float = 0
    """A family that is still under this score with half its time gone is dropped."""
    bench: Bench = field(default_factory=Bench)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def search(job: Search, dataset: Dataset, context: Context) -> tuple[Result, Family[Any]] | None:
    """The best trial and its model, or None if the family was dropped."""
    study = _open_study(job, context.seed)
    # Without validation rows, one trial is as good as another.
    trials = job.trials if dataset.validation.height else 1
    while (left := trials - len(study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED)))) > 0:
        done = study.get_trials(states=(TrialState.COMPLETE,))
        if left < trials and (not done or study.best_value < job.hopeless_below):
            break
        if done and context.seconds_left() < study.best_trial.user_attrs["result"]["fit_seconds"]:
            break

        def advance(share: float, left: int = left) -> None:
            context.progress((trials - left + share) / trials)

        # The defaults go alone: they tell how long a trial takes.
        at_once = min(left, job.bench.slots) if done else 1
        seconds = context.seconds_left() / math.ceil(left / at_once)
        within = replace(context, deadline=time.time() + seconds, progress=advance)
        asked = [_ask(job, study, context.seed, defaults=left == trials) for _ in range(at_once)]
        _each(partial(_run_trial, job, dataset, within), [trial for trial in asked if trial])
        advance(1)

    if not study.get_trials(states=(TrialState.COMPLETE,)):
        return None
    best = Result.model_validate(study.best_trial.user_attrs["result"])
    folder = _folder(context, best.settings)
    if not (folder / "fitted").exists():
        # The study outlived its models, as when it is resumed on another machine.
        best = job.bench.fit(job.family, best.settings, dataset, replace(context, scratch=folder))
    return best, load_fitted(job.family, folder)


def _each(run: Callable[[optuna.Trial], None], trials: Sequence[optuna.Trial]) -> None:
    """A lone trial stays in this thread, where Ctrl-C reaches it."""
    if len(trials) == 1:
        run(trials[0])
    elif trials:
        # Not as a context manager, which would make Ctrl-C wait for them.
        threads = ThreadPoolExecutor(len(trials))
        running = [threads.submit(run, trial) for trial in trials]
        threads.shutdown(wait=False)
        for ended in wait(running).done:
            ended.result()


def trials_of(job: Search) -> list[dict[str, Any]]:
    """What the study tried, for the record."""
    return [
        {
            "family": job.family,
            "state": trial.state.name.lower(),
            "parameters": trial.params,
            "value": trial.value,
        }
        for trial in optuna.load_study(study_name=job.study, storage=job.storage).trials
    ]


def _open_study(job: Search, seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=job.study,
        storage=job.storage,
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=1),
        load_if_exists=True,
    )
    # The training lock makes this the only writer, so a running trial is one that was killed.
    for trial in study.get_trials(states=(TrialState.RUNNING,)):
        study.tell(trial.number, state=TrialState.FAIL)
        study.enqueue_trial(trial.params)
    return study


def _folder(context: Context, settings: Mapping[str, Any]) -> Path:
    return context.scratch / hash_value(settings)[:12]


def _ask(job: Search, study: optuna.Study, seed: int, defaults: bool) -> optuna.Trial | None:
    """The next trial, with its settings as an attribute. None if they have been tried."""
    earlier = study.get_trials(states=(TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING))
    # Seeded by the count of trials, so that a resumed study tries what an unbroken one would.
    study.sampler = optuna.samplers.TPESampler(seed=seed + len(earlier), n_startup_trials=4)
    trial, family = study.ask(), find_family(job.family)
    suggested = {} if defaults else family.search_space(trial)
    settings = family.Settings.model_validate({**suggested, **job.fixed}).model_dump(mode="json")
    if any(twin.user_attrs.get("settings") == settings for twin in earlier):
        study.tell(trial, state=TrialState.PRUNED)
        return None
    trial.set_user_attr("settings", settings)
    trial.set_user_attr("name", f"{job.family} trial {len(earlier) + 1}")
    return trial


def _run_trial(job: Search, dataset: Dataset, context: Context, trial: optuna.Trial) -> None:
    study, settings = trial.study, trial.user_attrs["settings"]
    watched = f"validation_{TASKS[context.task].metric}"
    halfway = time.time() + context.seconds_left() / 2
    with job.log(trial.user_attrs["name"], settings) as log:

        def report(step: int, metrics: Mapping[str, float]) -> None:
            log.metrics(metrics, step)
            if watched in metrics:
                trial.report(metrics[watched], step)
                if trial.should_prune() or (time.time() > halfway and metrics[watched] < job.hopeless_below):
                    raise optuna.TrialPruned

        context = replace(context, scratch=_folder(context, settings), report=report)
        try:
            result = job.bench.fit(job.family, settings, dataset, context)
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
            return
        log.metrics({f"final_{watched}": result.validation_score, "fit_seconds": result.fit_seconds})
        log.files(context.figures)
    trial.set_user_attr("result", result.model_dump())
    study.tell(trial, result.validation_score)


def fit_once(name: str, settings: Mapping[str, Any], dataset: Dataset, context: Context) -> Result:
    """Fit, score on the validation rows, and leave the model in the scratch folder for `load_fitted`."""
    family = find_family(name)
    context.scratch.mkdir(parents=True, exist_ok=True)
    context.cache.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    model = family.fit(dataset, family.Settings.model_validate(settings), context)
    fitted = time.perf_counter()
    rows, task = dataset.validation, TASKS[context.task]
    best, _ = task.best_guesses(model, rows)
    answered = time.perf_counter()

    save_fitted(model, context.scratch)
    return Result(
        family=name,
        settings=dict(settings),
        validation_score=task.validation_score(rows.with_columns(predicted=best)),
        fit_seconds=round(fitted - started, 2),
        rows_per_second=round(rows.height / (answered - fitted)),
        megabytes=round(megabytes(context.scratch / "fitted"), 2),
    )


def save_fitted(model: Family[Any], scratch: Path) -> None:
    draft = scratch / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "model").mkdir(parents=True)
    model.save(draft / "model")
    (draft / "provenance.json").write_text(model.provenance.model_dump_json())
    settle(draft, scratch / "fitted")


def load_fitted(name: str, scratch: Path) -> Family[Any]:
    model = find_family(name).load(scratch / "fitted" / "model")
    stored = json.loads((scratch / "fitted" / "provenance.json").read_bytes())
    model.provenance = model.provenance.model_validate(stored)
    return model
