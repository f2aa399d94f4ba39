"""MLflow shows what the ledger says, whatever is done to it."""

import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import polars as pl
import pytest

from douane.components.audit.records import AliasMoved
from douane.components.audit.rulings import roll_back
from douane.components.errors import IntegrityError
from douane.components.registry.publish import publish
from douane.components.registry.store import Store
from tests.service.running import promote_copy, tamper
from tests.site import declarations


def client_of(site):
    return Store(site.workspace).client


def runs(site, role):
    client = client_of(site)
    experiment = client.get_experiment_by_name("code").experiment_id
    return client.search_runs([experiment], f"tags.`douane.role` = '{role}'", order_by=["start_time"])


def alias(site):
    return int(client_of(site).get_model_version_by_alias("code", "champion").tags["douane.version"])


def chart(site, name):
    [timeline] = runs(site, "timeline")
    points = client_of(site).get_metric_history(timeline.info.run_id, name)
    return [point.value for point in sorted(points, key=lambda point: point.step)]


def moves(site):
    records = [entry.record for entry in site.workspace.history().entries]
    return [(record.found, record.expected) for record in records if isinstance(record, AliasMoved)]


@pytest.fixture
def second(trained):
    """Version 2 is the champion, and MLflow knows."""
    promote_copy(trained, 1, mlflow_run=None)
    publish(trained.workspace)
    return trained


@pytest.fixture
def load_champion(trained, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", Store(trained.workspace).uri)
    return lambda: mlflow.pyfunc.load_model("models:/code@champion")


def test_the_registered_champion_answers_as_predict_does(trained, load_champion):
    odd = pl.DataFrame({"id": list("abcde"), "text": [None, "", "parts", "12345", "冷冻猪肉"]})
    rows = pl.concat([declarations(60, seed=3), odd], how="diagonal")
    model = load_champion()
    answers = pl.from_pandas(model.predict(rows.to_pandas()))

    assert answers.cast(pl.String).equals(trained.predict(rows).select(answers.columns))
    assert {"predicted", "confidence", "status", "model_version"} <= set(answers.columns)
    assert model.predict([{"text": "green tea bags"}])["predicted"].tolist() == ["090210"]


def test_a_changed_artifact_is_refused(trained, load_champion):
    source = client_of(trained).get_model_version("code", "1").source
    tamper(Path(unquote(urlparse(source).path), "artifacts"))

    with pytest.raises(IntegrityError, match="SHA-256"):
        load_champion()


def test_a_retrain_is_a_described_run_with_its_trials_data_and_report(trained):
    trained.configure("trials = 1", "trials = 2")
    trained.deliver(declarations(300, seed=1), "new.csv")
    outcome = trained.retrain()
    client, run = client_of(trained), runs(trained, "retrain")[-1]

    trials = [one for one in runs(trained, "trial") if one.data.tags["mlflow.parentRunId"] == run.info.run_id]
    assert [trial.info.run_name for trial in trials] == ["linear trial 1", "linear trial 2"]
    assert (run.info.run_name, run.info.status) == ("code v2: promoted", "FINISHED")
    assert run.data.metrics["accuracy"] == outcome["metrics"]["accuracy"]
    datasets = {linked.dataset.name for linked in run.inputs.dataset_inputs}
    assert datasets == {"training rows", "holdout", "first.csv", "new.csv"}
    assert {"report.html", "leaderboard.json"} <= {
        file.path for file in client.list_artifacts(run.info.run_id)
    }
    assert "Predicts code from text" in client.get_registered_model("code").description
    assert outcome["reason"] in client.get_model_version("code", "2").description
    assert chart(trained, "4 Data/New rows in a file") == [2000, 300]
    assert (
        len(chart(trained, "3 Drift/Drift in words"))
        == len(chart(trained, "1 Quality/Right answers on new files"))
        == 1
    )
    assert len(chart(trained, "2 Accepted/Share accepted on the holdout")) == 2


def test_a_rollback_moves_the_alias_and_says_why(second):
    assert alias(second) == 2
    second("rollback", "code", "--reason", "It fails on <b>tea</b>.")

    version = client_of(second).get_model_version("code", "2")
    assert (alias(second), moves(second), version.tags["decision"]) == (1, [], "rolled back")
    assert version.description.startswith("Rolled back by") and "<" not in version.description
    assert chart(second, "5 Champion/Version in service") == [1, 2, 1]


def test_an_alias_moved_by_hand_is_recorded_once_and_put_back(second):
    client_of(second).set_registered_model_alias("code", "champion", "1")
    assert second.predict(declarations(1))["model_version"][0] == "2"

    assert [second.retrain()["decision"] for _ in range(2)] == ["unchanged"] * 2
    assert (alias(second), moves(second)) == (2, [(1, 2)])


def test_what_is_deleted_in_the_ui_comes_back(second):
    client = client_of(second)
    client.delete_model_version("code", "2")
    client.delete_experiment(client.get_experiment_by_name("code").experiment_id)
    publish(second.workspace)
    # MLflow never uses a number twice, so the ledger's version 2 is now its version 3.
    assert (alias(second), moves(second)) == (2, [(None, 3)])

    second("rollback", "code", "--reason", "A drill.")
    assert (alias(second), chart(second, "5 Champion/Version in service")) == (1, [1, 2, 1])


def test_a_deleted_database_is_rebuilt_from_the_ledger(trained):
    promote_copy(trained, 1, mlflow_run=None)
    roll_back(trained.workspace, "code", "A drill.")
    (trained.root / "mlflow.db").unlink()
    shutil.rmtree(trained.root / "mlruns")
    shutil.rmtree(trained.root / "reports")
    publish(trained.workspace)

    names = [run.info.run_name for run in runs(trained, "retrain")]
    assert names == ["code v1: promoted", "code v2: rolled back"]
    assert (alias(trained), chart(trained, "5 Champion/Version in service"), moves(trained)) == (
        1,
        [1, 2, 1],
        [],
    )
    assert len(list(trained.root.glob("mlruns/code/*/artifacts/report.html"))) == 2


def test_another_workspaces_model_is_left_alone(trained):
    client_of(trained).set_registered_model_tag("code", "douane.ledger", "another")

    assert "did not register" in trained.refusal("retrain")
