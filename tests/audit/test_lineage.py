import json
import shutil
import subprocess
import sys
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import polars as pl
import pytest

from douane.components.audit.records import Version
from douane.components.data.rows import Deliveries
from douane.components.files import hash_file
from tests.audit.story import verify
from tests.site import Site, declarations

FIRST = declarations(2000)


@pytest.fixture(scope="module")
def storied(trained_once, tmp_path_factory):
    """Version 2 learns an amendment, is approved and rolled back. Nine more retrains follow, and `dvc gc`."""
    site = Site(tmp_path_factory.mktemp("storied") / "workspace")
    unshared = shutil.ignore_patterns("prefect", "predictions", "mlflow.db", "mlruns")
    shutil.copytree(trained_once.root, site.root, ignore=unshared)
    site.answers = site.predict(FIRST.head(40))
    site.configure("# approval = false", "approval = true")
    amended = FIRST.head(40).with_columns(pl.col("text") + " amended")
    site.deliver(pl.concat([amended, declarations(100, seed=1)]), "<b>second.csv")
    site.retrain()
    site("approve", "code", "--reason", "<script>looks right</script>")
    site("rollback", "code", "--reason", "a complaint")
    site.configure("approval = true", "approval = false")
    for seed in range(2, 11):
        site.deliver(declarations(50, seed=seed), f"{seed}.csv")
        assert site.retrain()["version"] == seed + 1
    return site


def test_a_predictions_id_leads_to_its_version_and_to_the_source_file_and_row(storied):
    answer = storied.answers.row(7, named=True)

    found = storied("audit", "lineage", answer["prediction_id"])

    assert (found["version"], found["prediction"]["predicted"]) == (1, answer["predicted"])
    source = found["declaration"]["rows"][0]
    assert (storied.root / source["original"]).read_text().splitlines()[source["row"] - 1].startswith("D0-7,")
    [batch] = found["snapshot"]["batches"]
    assert batch["sha256"] == hash_file(storied.root / batch["original"])
    assert all(check["success"] for check in batch["validation"]["checks"])
    assert found["families"]["linear"]["study"] and found["prefect_run"] and found["packages"]["polars"]
    assert (
        f"first.csv, row {source['row']}" in storied.attempt("audit", "lineage", answer["prediction_id"])[1]
    )


def test_a_declarations_id_leads_to_its_answers(storied):
    found = storied("audit", "lineage", "D0-7")

    assert [answer["prediction_id"] for answer in found["predictions"]] == [
        storied.answers["prediction_id"][7]
    ]
    assert [version["version"] for version in found["answered_by"]] == [1]
    assert storied("audit", "lineage", "--row", "first.csv:9")["declaration"] == found["declaration"]
    assert "no version learned from it" in storied.refusal("audit", "lineage", "D0-99999")


def test_the_versions_said_to_have_trained_on_a_row_are_those_that_did(storied):
    workspace = storied.workspace
    history = workspace.history()
    trained = {
        version.version: Deliveries.behind(workspace, history, version).trained(version.cutoff)
        for version in history.versions
    }
    held_out = FIRST.join(trained[1], on="id", how="anti")["id"][0]
    for name in ["D0-0", "D0-1", "D0-500", "D1-3", "D5-3", held_out]:
        said = storied("audit", "lineage", name)["declaration"]["versions"]
        assert {(use["version"], use["batch"], use["row"]) for use in said if use["how"] == "trained"} == {
            (number, *place)
            for number, rows in trained.items()
            for place in rows.filter(id=name)["batch", "row"].rows()
        }
    assert said[0]["how"] == "holdout"


def test_the_champion_on_a_date_follows_approvals_and_rollbacks(storied):
    approval, rollback = (
        entry.at for entry in storied.workspace.ledger.read() if entry.record.kind == "ruling"
    )

    def champion(moment):
        return storied("audit", "lineage", f"code@{moment.isoformat()}")

    assert [champion(at)["version"] for at in (approval - timedelta(milliseconds=1), approval, rollback)] == [
        1,
        2,
        1,
    ]
    assert [ruling["action"] for ruling in champion(approval)["decisions"]] == ["approve", "rollback"]
    assert champion(approval)["in_service"][0]["until"]
    assert champion(rollback.date() + timedelta(days=1))["version"] == storied.model()["champion"]
    assert "no champion yet on 2020-01-01" in storied.refusal("audit", "lineage", "code@2020-01-01")
    assert "no version 99" in storied.refusal("audit", "lineage", "code@99")


def test_the_graph_keeps_users_text_as_text_and_the_row_list_has_none(storied, tmp_path):
    found = storied(
        "audit", "lineage", "code@2", "--graph", tmp_path / "g.svg", "--rows", tmp_path / "rows.csv"
    )

    drawing = ElementTree.parse(tmp_path / "g.svg").getroot()
    assert {element.tag.rpartition("}")[2] for element in drawing.iter()} == {
        "svg",
        "title",
        "rect",
        "path",
        "g",
        "text",
    }
    assert "<b>second.csv" in "".join(drawing.itertext())
    rows = pl.read_csv(tmp_path / "rows.csv")
    assert "text" not in rows.columns
    assert rows.filter(how="trained").height == found["metrics"]["training_rows"]


def test_after_ten_retrains_and_dvc_gc_version_one_still_reproduces(storied):
    def dvc(*arguments):
        subprocess.run(
            [sys.executable, "-m", "dvc", *arguments], cwd=storied.root, check=True, capture_output=True
        )

    entries = len(storied.workspace.ledger.read())
    dvc("gc", "-w", "-f")
    # So that it can only come from what DVC kept.
    for folder in [*storied.root.glob("data/*/"), storied.root / "models/code/1"]:
        shutil.rmtree(folder)
    dvc("checkout")

    for name in ("code@1", "code@11"):
        result = storied("audit", "reproduce", name)
        assert result["reproduced"] and result["identical"] and result["same_bytes"]
    assert len(storied.workspace.ledger.read()) == entries
    assert verify(storied)["ok"]


def test_a_version_that_was_not_made_as_recorded_does_not_reproduce(trained):
    first = trained.workspace.history().champion("code")
    shutil.copytree(trained.root / "models/code/1", trained.root / "models/code/2")
    claimed = first.model_dump() | {"version": 2, "settings": first.settings | {"seed": 1}}
    trained.workspace.ledger.append(Version.model_validate(claimed))

    code, out, _ = trained.attempt("audit", "reproduce", "code@2", "--json")

    assert (code, json.loads(out)["identical"]) == (1, False)


def test_openlineage_gets_each_run_once_even_after_it_was_away(trained, monkeypatch):
    events, status = [], [400]

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            events.extend([event] * (status[0] == 200))
            self.send_response(status[0])
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OPENLINEAGE_URL", f"http://127.0.0.1:{server.server_port}")
        code, _, said = trained.attempt("retrain")
        status[0] = 200
        trained.retrain()
        trained.retrain()
        server.shutdown()

    assert (code, "OpenLineage did not take" in said) == (0, True)
    assert [(event["job"]["name"], event["eventType"]) for event in events] == [
        (job, state) for job in ("ingest", "retrain.code") for state in ("START", "COMPLETE")
    ]
    assert events[3]["inputs"][0]["name"] == events[1]["outputs"][0]["name"]
    champion = trained.workspace.history().champion("code")
    assert events[3]["outputs"][0]["facets"]["version"]["datasetVersion"] == champion.model_sha256
