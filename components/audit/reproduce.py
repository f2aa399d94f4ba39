"""Training a version again from its record, without the search, to see whether the same model comes out."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..cycle.plan import Plan
from ..data.rows import Deliveries
from ..families import Family, find_family
from ..files import check_folder, hash_folder
from ..progress import step
from ..serving.answers import load_model
from ..settings import ModelSettings
from ..training.search import fit_once, load_fitted
from ..workspace import Workspace
from .environment import environment
from .history import History
from .records import Version

LEAST_AGREEMENT = 0.95
"""The share of rows that must get the same answer. On other hardware, sums run in another order."""
MOST_ACCURACY_GAP = 0.015
ENOUGH_ROWS = 500


class _PastPlan(Plan):
    """The plan of the run that trained a version."""

    def __init__(self, workspace: Workspace, history: History, version: Version) -> None:
        deliveries = Deliveries.behind(workspace, history, version)
        # The version's copy of the tariff is loaded by now, and the fingerprint has its first name.
        deliveries.model = self.settings = ModelSettings.model_validate(version.settings)
        self.workspace, self.history, self.name = workspace, deliveries.history, version.model
        self.version, self.deliveries = version.version, deliveries
        self.parent = history.models[self.name].versions.get(version.parent or 0)


def reproduce(workspace: Workspace, history: History, version: Version) -> dict[str, Any]:
    folder = workspace.version_folder(version.model, version.version)
    recipe = json.loads(
        (check_folder(folder / "evidence", version.evidence_sha256) / "recipe.json").read_bytes()
    )
    plan, recorded = _PastPlan(workspace, history, version), load_model(workspace, version).family
    with workspace.alone("reproduce") as scratch:
        rebuilt = _rebuild(plan, version.family, recipe["families"], scratch)
        # Saved and loaded, as the recorded one was: saving may round the weights.
        (scratch / "model").mkdir()
        rebuilt.save(scratch / "model")
        same_bytes = hash_folder(scratch / "model") == hash_folder(folder / "model" / "family")
        figures = _compare(plan, recorded, find_family(version.family).load(scratch / "model"))

    revision = recipe["families"][version.family].get("exact_revision")
    exact = revision is not None and revision == recorded.exact_revision
    close = figures["agreement"] >= LEAST_AGREEMENT and abs(figures["accuracy_gap"]) <= MOST_ACCURACY_GAP
    same_rows = plan.fingerprint == version.fingerprint
    return {
        **version.model_dump(include={"model", "version", "family"}),
        "reproduced": same_rows and (figures["identical"] if exact else close),
        "tolerance": "identical answers and probabilities"
        if exact
        else f"the same answer on {LEAST_AGREEMENT:.0%} of the rows, "
        f"and accuracy within {100 * MOST_ACCURACY_GAP:g} points",
        **figures,
        "same_rows": same_rows,
        "same_bytes": same_bytes,
        "differences": _differences(history, version, same_rows, recipe, rebuilt),
    }


def _rebuild(plan: Plan, winner: str, families: dict[str, Any], scratch: Path) -> Family[Any]:
    base, parents = replace(plan.context(), cache=scratch / "cache"), plan.parents()
    fitted: dict[str, Family[Any]] = {}
    for name in sorted(families, key=lambda name: find_family(name).combines):
        recipe = families[name]
        with step(f"Training {name} again") as advance:
            context = replace(
                base,
                scratch=scratch / "fits" / name,
                steps=recipe["steps"],
                parent=parents.get(name) if recipe["from_parent"] else None,
                members=dict(fitted),
                progress=advance,
            )
            fit_once(name, recipe["settings"], plan.dataset, context)
        fitted[name] = load_fitted(name, context.scratch)
    with step(f"Training the final {winner} model again"):
        return fitted[winner].finish(plan.dataset, replace(base, scratch=scratch / "fits" / winner))


def _compare(plan: Plan, recorded: Family[Any], rebuilt: Family[Any]) -> dict[str, Any]:
    """On the holdout, with training rows added where that is too small to tell."""
    holdout, training = plan.partition.holdout, plan.partition.training.drop_nulls("label")
    rows = pl.concat([holdout, training.head(max(ENOUGH_ROWS - holdout.height, 0))])
    task = plan.deliveries.task
    (then, before), (now, after) = (task.best_guesses(family, rows) for family in (recorded, rebuilt))
    scores = [task.validation_score(rows.with_columns(predicted=answers)) for answers in (then, now)]
    return {
        "rows": rows.height,
        "identical": then.equals(now) and np.array_equal(before, after),
        "agreement": float(np.mean(then.to_numpy() == now.to_numpy())),
        "accuracy_gap": scores[1] - scores[0],
    }


def _differences(
    history: History, version: Version, same_rows: bool, recipe: dict[str, Any], rebuilt: Family[Any]
) -> list[str]:
    """What is no longer as it was, and so may explain another result."""
    now, found = environment(), []
    if not same_rows:
        cause = ": some have been erased" if history.erased.erasures else ""
        found.append(f"The rows are not those that it learned from{cause}.")
    found += [
        f"{name}: was {recipe[name]}, is {now[name]}"
        for name in ("python", "platform")
        if recipe[name] != now[name]
    ]
    if recipe["code"] != now["code"]:
        found.append(f"douane's code has changed; it was version {recipe['code']['version']}.")
    found += [
        f"The pretrained weights {name} have changed."
        for name, sha256 in recipe["families"][version.family]["pretrained"].items()
        if rebuilt.provenance.pretrained.get(name) != sha256
    ]
    return found + [
        f"{name}: was {was}, is {now['packages'][name]}"
        for name, was in recipe["packages"].items()
        if now["packages"].get(name, was) != was
    ]
