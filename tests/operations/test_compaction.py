import subprocess

from douane.components.data import snapshots
from tests.site import declarations


def test_an_old_version_is_stored_once_and_still_serves(trained):
    questions = declarations(50, seed=9)
    first = trained.predict(questions)
    for _ in range(2):
        assert trained.retrain("--force")["decision"] == "promoted"

    def names(version):
        return (trained.root / f"models/code/{version}/model/family/votes.npy").stat().st_nlink

    assert [names(version) for version in (1, 2, 3)] == [3, 1, 1]
    for _ in range(2):
        trained("rollback", "code", "--reason", "To see.")
    assert trained.predict(questions).drop("prediction_id").equals(first.drop("prediction_id"))
    assert trained("audit", "verify")["problems"] == []


def test_git_is_packed_as_the_ledger_grows(trained, monkeypatch):
    monkeypatch.setattr(snapshots, "ENTRIES_A_PACK", 1)

    trained("ingest", trained.file(declarations(50, seed=1)))

    assert subprocess.check_output(["git", "count-objects"], cwd=trained.root).startswith(b"0 objects")
    trained("ingest", trained.file(declarations(50, seed=2)))
    assert trained("audit", "verify")["problems"] == []
