"""The contest's winner on its way to a version: packaged, calibrated, judged and recorded."""

import shutil
import time
from pathlib import Path
from typing import Any

import polars as pl

from ..audit.environment import environment
from ..audit.records import Version
from ..data import split
from ..evaluation.drift import profile
from ..evaluation.gate import Conditions, Verdict, best_rival, decide
from ..evaluation.metrics import confusions, metrics, score
from ..families import Family
from ..files import canonical, hash_folder, settle
from ..progress import step
from ..serving.answers import load_model
from ..serving.model import Model
from ..serving.settled import Settled
from ..tasks.classify import by_class
from ..tasks.match import SAME
from ..training.search import megabytes
from .contest import Contest
from .plan import Plan

EVIDENCE_FORMAT = 1
ROWS_TIMED = 256


class Challenger:
    def __init__(self, contest: Contest, family: Family[Any], draft: Path) -> None:
        """Package the family, then calibrate what was packaged, so that the gate sees what will be served."""
        self.contest, self.family, self.draft = contest, family, draft
        self.plan = plan = contest.plan
        self.winner = contest.leaderboard[0]
        dataset, holdout = plan.dataset, plan.partition.holdout
        with step(f"Calibrating on {holdout.height:,} holdout rows"):
            learned = pl.concat([dataset.train, dataset.validation, dataset.descriptions])
            shutil.rmtree(draft, ignore_errors=True)
            _packaged(self.winner.family, family, learned, plan).save(draft / "model")
            model = Model.load(draft / "model")
            guess = model.guess(holdout)
            model.calibrate(holdout, guess)
            self.scored = score(model, holdout, model.assess_cross_fitted(holdout, guess))
            model.manifest.profile = profile(self.scored)
            model.save_manifest(draft / "model")
            self.rows_per_second = _speed(model, learned.head(ROWS_TIMED))
        self.best_earlier: int | None = None

    def judge(self) -> Verdict:
        plan, rivals = self.plan, _rivals(self.plan)
        with step(
            "Comparing it with the champion" if plan.champion else "Comparing it with the commonest label"
        ):
            outcomes = self.scored.select(
                pl.col("batch").cast(pl.String),
                "row",
                "group",
                "confidence",
                "status",
                top=pl.col("path").list.first(),
                new=~pl.col("batch").is_in(plan.history.snapshot_of(plan.champion) if plan.champion else []),
                challenger="correct",
            ).with_columns(**self._answers_of(rivals))
            conditions = Conditions(
                settings=plan.settings.gate,
                metric=plan.task.metric,
                rows_per_second=self.rows_per_second,
                megabytes=round(megabytes(self.draft / "model"), 3),
                after_rollback=plan.state.needs_approval,
                mostly_matches=not rivals and plan.task.metric == "f1" and _mostly_match(plan),
            )
            verdict = decide(outcomes, conditions)
        self.best_earlier = rivals[best_rival(outcomes, plan.task.metric)].version if rivals else None
        self._write_evidence(outcomes, conditions, verdict)
        return verdict

    def _answers_of(self, rivals: dict[str, Version]) -> dict[str, pl.Series]:
        """Whether each rival is right on each holdout row."""
        workspace, partition = self.plan.workspace, self.plan.partition
        if not rivals:
            commonest = self.plan.task.trivial_answer(partition.training["label"])
            return {"commonest": partition.holdout["label"] == commonest}
        models = {role: load_model(workspace, version) for role, version in rivals.items()}
        return {role: score(model, partition.holdout)["correct"] for role, model in models.items()}

    def _write_evidence(self, outcomes: pl.DataFrame, conditions: Conditions, verdict: Verdict) -> None:
        plan, contest, folder = self.plan, self.contest, self.draft / "evidence"
        folder.mkdir()
        outcomes.write_parquet(folder / "outcomes.parquet")
        parts = {self.winner.family: self.family, **self.family.parts()}
        documents: dict[str, dict[str, Any]] = {
            "gate": {"conditions": conditions.model_dump(), "verdict": verdict.model_dump()},
            "snapshot": {
                "batches": [
                    plan.history.batches[batch].model_dump(exclude={"kind"}) for batch in plan.snapshot
                ],
                "taxonomy": taxonomy.digest if (taxonomy := plan.deliveries.taxonomy) else None,
            },
            "recipe": {
                "seed": plan.settings.seed,
                "families": {
                    name: {
                        "study": f"{plan.study}/{name}",
                        "settings": contest.results[name].settings,
                        "exact_revision": part.exact_revision,
                        **contest.models.get(name, part).provenance.model_dump(),
                    }
                    for name, part in parts.items()
                },
                **environment(),
            },
            "leaderboard": {
                "results": [result.model_dump() for result in contest.leaderboard],
                "absent": contest.absent,
                "trials": contest.trials(),
            },
            "classes": _mistakes(self.scored if plan.task.has_classes else self.scored.clear()),
        }
        for name, document in documents.items():
            (folder / f"{name}.json").write_bytes(canonical({"format": EVIDENCE_FORMAT, **document}))
        if isinstance(tariff := plan.workspace.taxonomy_source(plan.settings.taxonomy or "hs"), Path):
            (folder / "taxonomy").mkdir()
            shutil.copyfile(tariff, folder / "taxonomy" / tariff.name)

    def record(self, verdict: Verdict, prefect_run: str | None) -> Version | None:
        """Commit the version. None if a person's decision during training has overtaken it."""
        plan, workspace = self.plan, self.plan.workspace
        started_from_parent = any(model.provenance.from_parent for model in self.contest.models.values())
        version = Version(
            model=plan.name,
            version=plan.version,
            as_of=len(plan.history.entries),
            settings=plan.settings.model_dump(mode="json"),
            fingerprint=plan.fingerprint,
            split=split.VERSION,
            cutoff=plan.partition.cutoff,
            family=self.winner.family,
            families=plan.families,
            parent=plan.parent.version if plan.parent and started_from_parent else None,
            decision=verdict.decision,
            reason=verdict.reason,
            passed=verdict.passed,
            best_earlier=self.best_earlier,
            metrics=metrics(self.scored, plan.task) | {"training_rows": plan.partition.training.height},
            model_sha256=hash_folder(self.draft / "model"),
            evidence_sha256=hash_folder(self.draft / "evidence"),
            prefect_run=prefect_run,
            edition=plan.deliveries.edition,
            mlflow_run=self.contest.run.id,
        )
        settle(self.draft, workspace.version_folder(plan.name, plan.version))
        with workspace.ledger.writing() as append:
            if _overtaken(plan):
                return None
            append(version)
        plan.clear_scratch(resumable_too=True)
        return version


def _packaged(name: str, family: Family[Any], learned: pl.DataFrame, plan: Plan) -> Model:
    model, deliveries = Model.around(name, family, learned, plan.settings), plan.deliveries
    model.manifest.edition = deliveries.edition
    # With a photo or reviews, the text alone does not say which goods these are.
    if plan.task.has_classes and not plan.settings.sources:
        model.settled = Settled.of(deliveries.corrections(), deliveries.undecided())
    return model


def _mostly_match(plan: Plan) -> bool:
    labels = plan.partition.training["label"]
    return 2 * (labels == SAME).sum() > len(labels)


def _mistakes(scored: pl.DataFrame) -> dict[str, Any]:
    worst = by_class(scored).sort(pl.col("right").cast(int) - pl.col("rows"), "label")
    return {"worst": worst.head(20).to_dicts(), "confusions": confusions(scored).to_dicts()}


def _rivals(plan: Plan) -> dict[str, Version]:
    if not plan.champion:
        return {}
    # A person who approves a version that did not pass has set a new bar.
    earlier = plan.state.versions.get(plan.champion.best_earlier or 0) if plan.champion.passed else None
    if earlier is None or plan.history.is_tainted(earlier):
        return {"champion": plan.champion}
    return {"champion": plan.champion, "best_earlier": earlier}


def _overtaken(plan: Plan) -> bool:
    now = plan.workspace.history()
    return now.trusted_champion(plan.name) != plan.champion or not set(plan.snapshot) <= set(
        now.snapshot(plan.name)
    )


def _speed(model: Model, rows: pl.DataFrame) -> float:
    model.assess(rows.head(1))  # The first call loads and compiles.
    started = time.perf_counter()
    model.assess(rows)
    return round(rows.height / (time.perf_counter() - started), 1)
