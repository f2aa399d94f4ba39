"""With a folder as the remote. The integration tests do the same on S3."""

import json
import shutil

import pytest

from tests.site import Site, declarations


@pytest.fixture
def remote(trained, tmp_path, monkeypatch):
    folder = tmp_path / "remote"
    trained.configure("[training]", f'[operations]\nremote = "{folder}"\n[training]')
    trained("ingest", trained.file(declarations(50, seed=1).drop("code"), "unlabelled.csv"))
    [key] = trained.workspace.ledger.keys.iterdir()
    monkeypatch.setenv("DOUANE_SIGNING_KEY", key.read_text())
    return folder


@pytest.fixture
def other(tmp_path):
    return Site(tmp_path / "other")


def manifest(remote):
    return json.loads((remote / "manifest.json").read_bytes())


def answers(site):
    return site.predict(declarations(50, seed=9)).drop("prediction_id", strict=False)


def log_of(site):
    return [path.read_bytes() for path in site.root.glob("predictions/*.jsonl")]


def test_a_recovered_workspace_is_the_same_and_goes_on(trained, remote, other):
    before = answers(trained)
    trained("backup")
    status, log = trained("status"), log_of(trained)
    quarantine = {path.name: path.read_bytes() for path in trained.workspace.quarantine.iterdir()}
    [key] = [path.read_bytes() for path in trained.workspace.ledger.keys.iterdir()]
    shutil.rmtree(trained.root)

    other("recover", remote)

    assert other("status") == status
    assert log_of(other) == log != []
    assert {path.name: path.read_bytes() for path in other.workspace.quarantine.iterdir()} == quarantine
    assert answers(other).equals(before)
    assert not any(key in path.read_bytes() for path in remote.rglob("*") if path.is_file())
    other.deliver(declarations(300, seed=2), "second.csv")
    assert other.retrain()["version"] == 2
    assert "models/code/2.dvc" in manifest(remote)["files"]
    other("audit", "verify")


def test_the_machine_that_was_replaced_cannot_fork_the_ledger(trained, remote, other):
    other("recover", remote)
    other("ingest", other.file(declarations(50, seed=2)))
    ledger, backed_up = trained.workspace.ledger.path.read_bytes(), manifest(remote)
    waiting = trained.deliver(declarations(50, seed=3), "late.csv")

    for command in (["ingest", waiting], ["retrain"], ["backup"]):
        assert "Another machine" in trained.refusal(*command, code=1)

    assert waiting.exists()
    assert trained.workspace.ledger.path.read_bytes() == ledger
    assert manifest(remote) == backed_up


def test_answers_in_the_backup_are_neither_overwritten_nor_dropped(trained, remote, other):
    other("recover", remote)
    answers(trained)
    trained("backup")
    [day] = [name for name in manifest(remote)["files"] if name.startswith("predictions/")]
    kept = manifest(remote)["files"][day]

    other("backup")
    answers(other)

    assert "Another machine" in other.refusal("backup", code=1)
    assert manifest(remote)["files"][day] == kept


def test_damage_to_the_remote_is_found_and_nothing_is_put_in_place(remote, other, monkeypatch):
    listed = manifest(remote)["files"]
    largest = max(
        (path for path in remote.glob("dvc/**/*") if path.is_file()), key=lambda path: path.stat().st_size
    )
    changes = {
        remote / "files" / listed["douane.toml"]["sha256"]: (b"trials = 1", b"trials = 2"),
        remote / "files" / listed["ledger.jsonl"]["sha256"]: (b"promoted", b"rejected"),
        remote / "manifest.json": (b'"douane.toml"', b'"../douane.toml"'),
        largest: (largest.read_bytes()[-40:], bytes(range(40))),
    }
    for path, (old, new) in changes.items():
        sound = path.read_bytes()
        path.chmod(0o644)
        path.write_bytes(sound.replace(old, new))

        assert any(word in other.refusal("recover", remote, code=1) for word in ("changed", "damaged"))

        assert [path.name for path in other.root.rglob("*") if path.is_file()] == ["lock"]
        path.write_bytes(sound)

    monkeypatch.setenv("DOUANE_SIGNING_KEY", "ab" * 32)
    assert "another key" in other.refusal("recover", remote, code=1)
    monkeypatch.delenv("DOUANE_SIGNING_KEY")
    assert other("recover", remote)["origin"] is False


def test_recovery_overwrites_nothing_and_needs_a_backup(trained, other, tmp_path):
    assert "is not empty" in trained.refusal("recover", tmp_path / "nowhere")
    assert "no backup" in other.refusal("recover", tmp_path / "nowhere")
    assert "no remote" in trained.refusal("backup")
