"""Each model looks at each batch before its labels enter training or the holdout."""

from pathlib import Path
from typing import Any

import polars as pl

from ..audit.records import Screening, Version
from ..data.origins import CONFIRMED, ECHO, FILED, can_score, judged, origin
from ..data.partition import as_dataset
from ..data.rows import SUSPECTS, Deliveries
from ..data.split import in_holdout
from ..evaluation.contradictions import Suspicion, noise, suspect
from ..evaluation.drift import drift
from ..evaluation.metrics import metrics, score
from ..evaluation.service import precision_in_service, repeats, score_in_service
from ..families import Context, find_family
from ..files import hash_folder, settle
from ..progress import step
from ..reports.pages import render
from ..serving.answers import load_model
from ..serving.model import Model
from ..workspace import Workspace

MOST_ROWS_A_FOLD = 50_000
ROWS_TO_CALIBRATE = 3000
ROWS_IN_REPORT = 200


def screen(workspace: Workspace, name: str, drafts: Path) -> list[Screening]:
    """Screen the batches that have not been, in order, and record each."""
    history = workspace.history()
    deliveries = Deliveries(workspace, history, name, workspace.settings.models[name])
    screenings: list[Screening] = []
    while pending := history.unscreened(name):
        with step(f"Screening the labels of {len(pending)} new batch{'es' * (len(pending) > 1)} for {name}"):
            champion = history.trusted_champion(name)
            judge = _Champion(deliveries, champion) if champion else _OutOfFold(deliveries, drafts)
            scored = judge.score(deliveries.new_in(pending))
            parts = scored.partition_by("batch", as_dict=True)
            for batch in pending:
                screening = _screen(deliveries, batch, parts.get((batch,), scored.clear()), judge, drafts)
                workspace.ledger.append(screening)
                history.models[name].apply(screening)
                screenings.append(screening)
                if screening.held:
                    break  # Its rows are new again in the later batches that repeat them.
    return screenings


class _Champion:
    def __init__(self, deliveries: Deliveries, version: Version) -> None:
        self.version = version
        self.model = load_model(deliveries.workspace, version)
        learned = deliveries.in_force(deliveries.history.snapshot_of(version))
        self.trained = learned.filter(~in_holdout(version.cutoff))
        self.earlier = deliveries.latest(echoes_too=True)

    def score(self, rows: pl.DataFrame) -> pl.DataFrame:
        return score_in_service(self.model, rows)

    def suspect(self, scored: pl.DataFrame) -> Suspicion | None:
        return suspect(scored, "the champion")

    def findings(self, scored: pl.DataFrame) -> dict[str, Any]:
        """A workbook's rows are picked for being hard, so only filed ones show what is usual."""
        usual = scored.filter(pl.col("checked").is_null()).with_columns(
            label=pl.when(origin == FILED).then("label")
        )
        moved = drift(self.model.manifest, usual.join(self.trained, on="group", how="anti"))
        figures = metrics(usual, self.model.task) | moved.distances
        if self.model.task.has_classes and (fair := scored.filter(can_score)).height:
            figures |= repeats(fair, self.earlier)
        return {"champion": self.version.version, "metrics": figures, "drifted": moved.drifted}


class _OutOfFold:
    """Without a champion, each half of the products is judged by a quick model of the other half."""

    def __init__(self, deliveries: Deliveries, scratch: Path) -> None:
        self.deliveries = deliveries
        self.context = Context(scratch=scratch, cache=scratch)

    def score(self, rows: pl.DataFrame) -> pl.DataFrame:
        settings, name = self.deliveries.model, self.deliveries.task.quick_family
        if name is None:
            return rows
        quick = find_family(name)
        known = pl.concat([self.deliveries.in_force(), rows]).sort("group", "text", "target")
        halves = []
        for half in (0, 1):
            other = known.filter(pl.col("group") % 2 != half).head(MOST_ROWS_A_FOLD)
            if not settings.text or other["label"].drop_nulls().n_unique() < 2:
                return rows
            family = quick.fit(as_dataset(other, other.clear()), quick.Settings(), self.context)
            model = Model.around(name, family, other, settings)
            # All the batches together say what is usual.
            usual = known.filter(pl.col("group") % 2 == half).drop_nulls("label").head(ROWS_TO_CALIBRATE)
            model.calibrate(usual, model.guess(usual))
            halves.append(score(model, rows.filter(pl.col("group") % 2 == half)))
        return pl.concat(halves)

    def suspect(self, scored: pl.DataFrame) -> Suspicion | None:
        if "predicted" not in scored:
            return None
        # With other sources, the text need not say much.
        noisy = None if self.deliveries.model.sources else noise(scored)
        return suspect(scored, "a model of the other rows") or noisy

    def findings(self, scored: pl.DataFrame) -> dict[str, Any]:
        return {}


def _screen(
    deliveries: Deliveries, batch: str, scored: pl.DataFrame, judge: _Champion | _OutOfFold, drafts: Path
) -> Screening:
    suspicion = judge.suspect(scored)
    evidence = None
    if suspicion:
        draft = drafts / f"screening-{batch}"
        _write_evidence(deliveries, batch, scored.filter(suspicion.rows), suspicion.reason, draft)
        evidence = hash_folder(draft)
        settle(draft, deliveries.workspace.screening_folder(deliveries.name, batch))
    findings, checks = judge.findings(scored), _checks(deliveries, batch)
    figures = findings.pop("metrics", {})
    if echoes := scored.filter(origin == ECHO).height:
        figures["echoes"] = echoes
    if checks and not suspicion:
        figures |= precision_in_service(deliveries.history, deliveries.name, checks)
    return Screening.model_validate(
        {
            "model": deliveries.name,
            "batch": batch,
            "new_rows": scored.height - echoes,
            "held": suspicion is not None,
            "reason": suspicion.reason if suspicion else "Its labels show nothing unusual.",
            "evidence_sha256": evidence,
            "metrics": figures,
            "checks": checks,
            **findings,
        }
    )


def _checks(deliveries: Deliveries, batch: str) -> dict[str, bool]:
    """Whether each sampled answer that the batch has an officer's word on was right."""
    sampled = list(deliveries.history.models[deliveries.name].sampled)
    rows = deliveries.of([batch]).filter(pl.col("prediction_id").is_in(sampled))
    rows = judged(rows, deliveries.history, deliveries.editions).filter(origin == CONFIRMED)
    return dict(rows.select("prediction_id", "echoes").drop_nulls().iter_rows())


def _write_evidence(
    deliveries: Deliveries, batch: str, suspects: pl.DataFrame, reason: str, folder: Path
) -> None:
    folder.mkdir()
    suspects.select("row").sort("row").write_parquet(folder / SUSPECTS)
    worst = suspects.sort("confidence", "row", descending=[True, False]).head(ROWS_IN_REPORT)
    page = render(
        "screening",
        model=deliveries.name,
        batch=batch,
        file=deliveries.history.batches[batch].file,
        reason=reason,
        rows=worst.select("row", "text", given="target", expected="predicted", confidence="confidence"),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
