"""The service answers with the ledger's champion, and with no other."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from douane.app.service import champions
from douane.components.audit.predictions import PredictionLog
from douane.components.audit.recall import withdraw
from douane.components.audit.rulings import roll_back
from tests.service.running import ask, client_of, eventually, promote_copy, serving, tamper
from tests.site import GOODS, declarations

CLIENTS = 6


def version_of(client):
    return ask(client, "green tea")[0]["model_version"]


def test_ten_promotions_and_rollbacks_under_load_drop_no_request(trained, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    log_file = trained.root / "serve.log"
    with log_file.open("w") as stderr:
        process = trained.spawn("serve", "--port", 0, "--json", stderr=stderr)
    monkeypatch.delenv("PYTHONPROFILEIMPORTTIME")
    done = threading.Event()

    def keep_asking(url, name):
        answers = []
        with client_of(url) as client:
            while not done.wait(0.005):
                row = {"id": f"{name}-{len(answers)}", "text": "zorvak quimbet"}
                answers.append(ask(client, row)[0] | row)
        return answers

    with process, ThreadPoolExecutor(CLIENTS) as threads:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
            # Only the later versions know these made-up words, so an answer shows who really gave it.
            horses = {"010121": "zorvak quimbet dallop fenwig trusk"}
            trained.deliver(declarations(600, seed=1, goods=GOODS | horses), "horses.csv")
            assert trained.retrain()["decision"] == "promoted"
            askers = [threads.submit(keep_asking, url, name) for name in range(CLIENTS)]
            with client_of(url) as client:
                for turn in range(10):
                    promoted = promote_copy(trained, 2) if turn else 2
                    eventually(lambda promoted=promoted: version_of(client) == promoted)
                    roll_back(trained.workspace, "code", "A drill.")
                    assert version_of(client) == 1
            done.set()
            answers = [answer for asker in askers for answer in asker.result()]
        finally:
            done.set()
            process.send_signal(signal.SIGINT)

    versions = {answer["model_version"] for answer in answers}
    assert 1 in versions and len(versions) > 5
    assert all((answer["predicted"] == "010121") == (answer["model_version"] > 1) for answer in answers)
    blocks = PredictionLog(trained.workspace).given_by({("code", version) for version in versions})
    logged = {
        (one["prediction_id"], one["declaration_id"], one["version"]) for block in blocks for one in block
    }
    assert {(answer["prediction_id"], answer["id"], answer["model_version"]) for answer in answers} <= logged
    # It cannot notice that MLflow is down, for it never loads it.
    imported = {line.rpartition("|")[2].strip() for line in log_file.read_text().splitlines()}
    assert "fastapi" in imported and not {"mlflow", "prefect", "torch"} & imported
    assert process.returncode == 0


def test_it_does_not_start_on_a_changed_champion(trained):
    tamper(trained.workspace.version_folder("code", 1))

    assert "SHA-256" in trained.refusal("serve", "--port", 0, code=1)


def test_a_changed_successor_is_refused_and_the_champion_before_goes_on(trained):
    with serving(trained) as client:
        promote_copy(trained, 1, tamper)
        eventually(lambda: client.get("/v1/models").json()["models"][0]["refused_version"] == 2)

        assert version_of(client) == 1
        assert 'douane_model_problem{model="code"} 1' in client.get("/metrics").text


def test_a_rolled_back_version_never_stands_in_for_a_changed_one(trained, monkeypatch):
    monkeypatch.setattr(champions, "RETRY_SECONDS", 0)
    promote_copy(trained, 1)
    with serving(trained) as client:
        restore = tamper(trained.workspace.version_folder("code", 1))
        roll_back(trained.workspace, "code", "It is wrong.")
        refused = client.post("/v1/predict", json={"rows": [{"text": "green tea"}]})

        assert (refused.status_code, "Version 1 of code is refused" in refused.text) == (503, True)
        assert (client.get("/ready").status_code, client.get("/health").status_code) == (503, 200)
        restore()
        assert version_of(client) == 1


def test_a_damaged_ledger_leaves_the_champion_answering(trained):
    ledger = trained.workspace.ledger.path
    sound = ledger.read_bytes()
    with serving(trained) as client:
        ledger.write_bytes(sound + b"rubbish\n")
        assert version_of(client) == 1
        assert 'douane_model_problem{model="code"} 1' in client.get("/metrics").text

        ledger.write_bytes(sound)
        promote_copy(trained, 1)
        eventually(lambda: version_of(client) == 2)


def test_it_waits_for_a_first_champion(site):
    site.init(declarations(600))
    with serving(site) as client:
        early = client.post("/v1/predict", json={"rows": [{"text": "green tea"}]})
        assert (early.status_code, "no champion yet" in early.text) == (503, True)
        assert client.get("/ready").status_code == 503

        site.retrain()
        eventually(lambda: client.get("/ready").status_code == 200)
        assert version_of(client) == 1


def test_a_withdrawn_row_is_no_longer_a_precedent(trained):
    with serving(trained, precedents=True) as client:
        assert ask(client, "green tea", precedents=1)[0]["precedents"][0]["file"] == "first.csv"

        [batch] = trained.workspace.history().batches
        withdraw(trained.workspace, batch, "It was forged.")
        assert ask(client, "green tea", precedents=1)[0]["precedents"] == []
