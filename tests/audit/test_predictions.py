import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl
import pytest

from douane.components.audit import answer_index, predictions
from douane.components.audit.predictions import KEPT, PredictionLog
from douane.components.workspace import Workspace
from tests.audit.story import problems, verify
from tests.site import declarations

WRITER = """
import sys
from pathlib import Path
from tests.audit.test_predictions import PredictionLog, Workspace, record

log = PredictionLog(Workspace(Path(sys.argv[1])))
for call in range(int(sys.argv[3])):
    name = f"{sys.argv[2]}{call}"
    print(name, record(log, [name] * 300)[-1], flush=True)
"""


def record(log, ids, **more):
    answers = {name: ["020329"] * len(ids) for name in KEPT} | {"confidence": 0.5, "model_version": 1}
    return log.record("code", pl.DataFrame(answers | more), pl.Series(ids, dtype=pl.String))


@pytest.fixture
def log(tmp_path):
    (tmp_path / "douane.toml").touch()
    return PredictionLog(Workspace(tmp_path))


def test_each_id_leads_to_its_own_answer_whatever_the_declaration_is_called(log, monkeypatch):
    monkeypatch.setattr(predictions, "ROWS_A_BLOCK", 2)
    names = ["A|1", None, '報関 "7"\\', ', "answers": ', "A|1"]

    ids = record(log, names, precedent_1="020329: frozen pork")

    assert [log.find(it)["declaration_id"] for it in ids] == names
    assert [answer["prediction_id"] for answer in log.about("A|1")] == [ids[0], ids[4]]
    assert [answer["prediction_id"] for answer in log.about(names[2])] == [ids[2]]
    assert log.find(f"{ids[0]}9") is log.find("../../etc") is None
    assert b"pork" not in log.file(log.days()[0]).read_bytes()


def test_the_index_parses_only_new_answers_and_follows_a_log_that_was_restored(log, tmp_path, monkeypatch):
    monkeypatch.setattr(answer_index, "ROWS_A_PIECE", 2)
    pieces = tmp_path / ".douane/cache/answers"

    def indexed():
        return answer_index.logged_answers(Workspace(tmp_path)).collect()["id"].to_list()

    record(log, ["A", "B"])
    file = log.file(log.days()[0])
    backup = file.read_bytes()
    record(log, ["C"])
    assert indexed() == indexed() == ["A", "B", "C"]
    written = {path: path.stat().st_ino for path in pieces.iterdir()}
    record(log, ["D"])
    assert indexed() == ["A", "B", "C", "D"]
    assert all(path.stat().st_ino == inode for path, inode in written.items())

    file.write_bytes(backup)
    record(log, ["E" * 1000])
    assert indexed() == ["A", "B", "E" * 1000]
    file.unlink()
    assert indexed() == list(pieces.iterdir()) == []


def test_a_write_that_was_cut_short_costs_no_other_answer(log):
    [before] = record(log, ["A"])
    with log.file(log.days()[0]).open("r+b") as file:
        file.write(file.read()[:-20])

    assert len(log.about("A")) == 1
    [after] = record(log, ["B"])
    assert [log.find(it)["declaration_id"] for it in (before, after)] == ["A", "B"]
    assert len(list(log.blocks(log.days()[0]))) == 2


def test_every_answer_that_was_returned_survives_other_writers_and_a_kill(log, tmp_path, pytestconfig):
    def start(name, calls):
        command = [sys.executable, "-c", WRITER, tmp_path, name, str(calls)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=pytestconfig.rootpath)

    with start("a", 40) as first, start("b", 40) as second, start("c", 10**6) as doomed:
        lines = [doomed.stdout.readline() for _ in range(20)]
        doomed.kill()
        lines += first.stdout.readlines() + second.stdout.readlines()

    assert len(lines) == 100
    for name, prediction_id in map(str.split, lines):
        assert log.find(prediction_id)["declaration_id"] == name


def test_answers_are_logged_on_a_full_disk_until_the_reserve_is_spent(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=9m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("It takes the right to mount a small disk.")
    try:
        (tmp_path / "douane.toml").touch()
        log = PredictionLog(Workspace(tmp_path))
        log.keep_reserve()
        ids = []
        with pytest.raises(OSError, match="No space"):
            while True:
                with suppress(OSError), (tmp_path / "filler").open("ab", buffering=0) as filler:
                    filler.write(bytes(2**21))
                ids.append(record(log, ["D"] * 5000)[-1])
        assert len(ids) > 15
        assert all(map(log.find, ids))
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_an_idle_retrain_seals_only_days_that_are_over(trained):
    ledger, log = trained.workspace.ledger, PredictionLog(trained.workspace)
    [answer] = trained.predict(declarations(1))["prediction_id"]
    entries = len(ledger.read())

    assert trained.retrain()["decision"] == "unchanged"
    assert len(ledger.read()) == entries
    assert "not sealed yet: 1." in verify(trained)["notes"][0]

    log.file("20200101").write_bytes(log.file(answer[:8]).read_bytes())
    trained.retrain()
    trained.retrain()
    assert [entry.record.day for entry in ledger.read()[entries:]] == ["20200101"]

    trained("audit", "key", "--rotate", "--yes")
    trained.retrain()
    assert trained("audit", "lineage", answer)["prediction"]["sealed_in"] == len(ledger.read())
    assert trained("audit", "seal") == []


def test_a_sealed_answer_cannot_be_changed_and_goes_only_by_expiring(trained):
    log = PredictionLog(trained.workspace)
    [answer] = trained.predict(declarations(1))["prediction_id"]
    year = datetime.now(UTC).year
    old, recent, today = log.file(f"{year - 11}0101"), log.file(f"{year - 9}0101"), log.file(answer[:8])
    for file in (old, recent):
        file.write_bytes(today.read_bytes())
    trained("audit", "seal")

    assert trained("audit", "expire")["days"] == [old.stem]
    assert old.exists()
    trained("audit", "expire", "--yes")
    assert (old.exists(), recent.exists(), verify(trained)["ok"]) == (False, True, True)

    recent.unlink()
    assert recent.name in problems(trained)
    today.write_bytes(today.read_bytes().replace(b'"predicted":["', b'"predicted":["9'))
    assert "has been changed" in trained.refusal("audit", "lineage", answer, code=1)
