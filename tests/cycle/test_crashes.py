"""A retrain that is killed, runs out of disk or meets another loses nothing and counts nothing twice."""

import contextlib
import os
import signal
import subprocess

import pytest

from mlflow import MlflowClient
from tests.forked import exit_code
from tests.site import Site, declarations

# In the order of a run. Each run gets past the step that killed the one before.
STEPS = [
    "douane.components.data.batches.validate",
    "douane.components.data.batches.settle",  # The batch is stored, and not yet in the ledger.
    "douane.components.audit.ledger.sync",  # It is in the ledger, and still in the inbox.
    "dvc.stage.Stage.add_outs",
    "douane.components.cycle.screening._screen",
    "douane.components.data.partition.Partition.dataset",
    "douane.components.training.search.settle",  # A trial is fitted, and Optuna has not been told.
    "douane.components.cycle.contest.Contest.finish",
    "douane.components.serving.model.Model.calibrate",
    "douane.components.cycle.challenger.decide",
    "douane.components.cycle.challenger.settle",  # The version is stored, and not yet in the ledger.
    "douane.components.cycle.challenger.Challenger.record",
    "mlflow.MlflowClient.create_model_version",
    "mlflow.MlflowClient.set_registered_model_alias",
]


def assert_answers(site):
    rows = declarations(20, seed=9)
    assert site.predict(rows)["predicted"].equals(rows["code"], check_names=False)


def assert_learned_once(site):
    """The second batch made exactly one new version, and every view agrees."""
    status = site("status")
    assert [(batch["file"], batch["rows"]) for batch in status["batches"]] == [
        ("first.csv", 2000),
        ("second.csv", 300),
    ]
    assert status["models"][0]["champion"] == 2
    assert not list((site.root / "inbox").iterdir())
    kinds = [entry.record.kind for entry in site.workspace.ledger.read()]
    assert [kinds.count(kind) for kind in ("batch", "screening", "version", "alias-moved")] == [2, 2, 2, 0]
    assert len(list(site.root.glob("data/*.dvc"))) == len(list(site.root.glob("models/code/*.dvc"))) == 2

    mlflow = MlflowClient(*[f"sqlite:///{site.root}/mlflow.db"] * 2)
    assert len(mlflow.search_model_versions()) == 2
    assert int(mlflow.get_model_version_by_alias("code", "champion").version) == 2
    experiment = mlflow.get_experiment_by_name("code").experiment_id
    assert not mlflow.search_runs([experiment], "attributes.status = 'RUNNING'")


def test_a_kill_at_every_step_loses_nothing(trained):
    trained.deliver(declarations(300, seed=1), "second.csv")
    for step in STEPS:
        assert exit_code(trained, "retrain", killed_after=step) == -signal.SIGKILL, step
        assert_answers(trained)

    assert trained.retrain()["decision"] == "unchanged"
    assert_learned_once(trained)


def test_a_torn_append_is_no_entry(trained):
    with (trained.root / "ledger.jsonl").open("a") as ledger:
        ledger.write('{"at":"2027-01-04T10:00')
    assert_answers(trained)

    trained.deliver(declarations(300, seed=1), "second.csv")
    trained.retrain()

    assert_learned_once(trained)


@pytest.mark.integration
def test_two_retrains_at_once_take_turns(trained):
    trained.deliver(declarations(300, seed=1), "second.csv")
    # Without a shared Prefect API, each also has to make or open the workspace's own.
    alone = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    runs = [trained.spawn("retrain", env=alone) for _ in range(2)]
    outputs = [run.communicate() for run in runs]

    assert [run.returncode for run in runs] == [0, 0], outputs
    assert sorted(out.split(".")[0] for out, _ in outputs) == ["code: promoted", "code: unchanged"]
    assert_learned_once(trained)


@pytest.fixture
def site(tmp_path, request):
    """For the test of a full disk, a workspace on a small file system of its own."""
    if "disk" not in request.node.name:
        yield Site(tmp_path / "workspace")
        return
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    site = Site(disk / "workspace")
    site.files = tmp_path / "files"
    yield site
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_nothing(trained):
    assert_answers(trained)
    trained.deliver(declarations(300, seed=1), "second.csv")
    ballast = trained.root.parent / "ballast"
    failures = 0
    # With more room each time, the disk fills at a later step.
    for kilobytes in (0, 16, 48, 128, 256, 384, 512, 768):
        with ballast.open("ab", buffering=0) as file:
            with contextlib.suppress(OSError):
                while file.write(bytes(2**20)):
                    pass
            file.truncate(file.tell() - 1024 * kilobytes)
        code, _, message = trained.attempt("retrain")

        assert code == 0 or (code == 1 and "disk" in message), message
        failures += code
        assert_answers(trained)

    ballast.unlink()
    trained.retrain()
    assert failures >= 3
    assert_learned_once(trained)
