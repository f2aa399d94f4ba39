"""What a caller gets back."""

import base64
import json
from pathlib import Path

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from douane.app.service.questions import Reply
from douane.components.audit.predictions import PredictionLog
from douane.components.families.linear import Linear
from tests.service.running import ask, serving
from tests.site import declarations

TEXTS = ["green tea bags", 'leather shoes, "oxford"', "", "冷冻猪肉"]
ROWS = [{"text": text} for text in TEXTS]


def without_ids(predictions):
    return [{name: value for name, value in one.items() if name != "prediction_id"} for one in predictions]


def test_the_answers_are_those_of_predict(client, trained_once):
    rows = pl.concat(
        [declarations(40, seed=5), pl.DataFrame({"id": ["a", "b"], "text": [None, "parts"]})], how="diagonal"
    )
    served = pl.DataFrame(without_ids(ask(client, *rows.to_dicts())))

    assert served.cast(pl.String).equals(trained_once.predict(rows).select(served.columns))
    assert set(served["status"]) == {"accepted", "review"}


def test_every_answer_is_in_the_log_with_its_declaration(client, trained_once):
    [served] = ask(client, {"ID": 17, " Text": "green tea bags", "unused": {"nested": []}})
    filed = trained_once.predict(pl.DataFrame({"id": ["18"], "text": ["leather shoes"]})).row(0, named=True)

    log = PredictionLog(trained_once.workspace)
    logged = [log.find(answer["prediction_id"]) for answer in (served, filed)]
    assert [(one["declaration_id"], one["predicted"], one["version"]) for one in logged] == [
        ("17", "090210", 1),
        ("18", "640399", 1),
    ]


def test_no_answer_is_given_that_cannot_be_logged(trained):
    with serving(trained) as client:
        log = PredictionLog(trained.workspace).folder
        log.mkdir(exist_ok=True)
        log.rename(trained.root / "moved")
        log.touch()
        refused = client.post("/v1/predict", json={"rows": ROWS})
        log.unlink()

        assert (refused.status_code, "prediction log" in refused.text) == (503, True)
        assert len(ask(client, *ROWS)) == len(ROWS)


@pytest.mark.parametrize(
    "request_",
    [
        {"json": {"dataframe_records": ROWS}},
        {
            "json": {
                "dataframe_split": {"index": [4, 5, 6, 7], "columns": ["text"], "data": [[t] for t in TEXTS]}
            }
        },
        {"json": {"instances": ROWS, "params": {"model": "code"}}},
        {"json": {"inputs": ROWS}},
        {"json": {"inputs": {"text": TEXTS}}},
        {
            "content": '\ufefftext\r\ngreen tea bags\r\n"leather shoes, ""oxford"""\r\n\r\n冷冻猪肉\r\n',
            "headers": {"Content-Type": "text/csv; charset=utf-8"},
        },
    ],
)
def test_each_form_of_mlflows_protocol_gives_the_same_answers(client, request_):
    served = client.post("/invocations", **request_).json()["predictions"]

    assert without_ids(served) == without_ids(ask(client, *ROWS))


@pytest.mark.parametrize(
    ("path", "body", "status", "hint"),
    [
        ("/v1/predict", '{"rows": [{"txet": "tea"}]}', 400, "no column 'text'"),
        ("/v1/predict", '{"rows": [{"text": ["tea"]}]}', 400, "text or a number"),
        ("/v1/predict", '{"rows": ["tea"]}', 400, "rows.0"),
        ("/v1/predict", '{"rows": [', 400, "JSON"),
        ("/v1/predict", '{"rows": [{"text": "\\ud800"}]}', 400, "JSON"),
        ("/v1/predict", "[" * 5000, 400, "JSON"),
        ("/v1/predict", '{"rows": [], "model": "coed"}', 404, "Did you mean 'code'"),
        ("/v1/predict", '{"rows": [], "precedents": 1}', 403, "--precedents"),
        ("/invocations", '{"inputs": ["tea"]}', 400, "every column named"),
        ("/invocations", '{"inputs": {"text": ["tea"], "id": []}}', 400, "differ in length"),
        ("/invocations", '{"dataframe_split": {"columns": ["text"], "data": [[1, 2]]}}', 400, "Row 1 has 2"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(client, path, body, status, hint):
    response = client.post(path, content=body, headers={"Content-Type": "application/json"})

    assert response.status_code == status
    assert hint in response.json()["message"]


def test_no_rows_get_no_answers(client):
    assert ask(client) == []


def test_each_model_is_asked_by_name_and_describes_its_path(broker):
    with serving(broker) as client:
        unnamed = client.post("/v1/predict", json={"rows": ROWS})
        [kind] = ask(client, "frozen pork belly", model="kind", describe=True)
        [code] = ask(client, "frozen pork belly", model="code", describe=True)
        by_address = client.post("/invocations?model=kind", json={"inputs": {"text": "frozen pork belly"}})

    assert (unnamed.status_code, "kind, code" in unnamed.text) == (400, True)
    assert [node["label"] for node in kind["paths"][0]] == ["食品", "食品 > pork"]
    assert [node["label"] for node in code["paths"][0]] == ["02", "0203", "020329"]
    assert "swine" in code["paths"][0][1]["wording"]
    assert by_address.json()["predictions"][0]["predicted"] == "食品 > pork"


def test_precedents_stay_with_their_client(broker):
    rows = [
        {"text": "green tea and frozen pork", "importer": name} for name in (" Leaf", "Rest", "New", None)
    ]
    with serving(broker, model="code", precedents=True) as client:
        served = ask(client, *rows, precedents=5, describe=True)
        nameless = client.post("/v1/predict", json={"rows": ROWS, "precedents": 1})
    filed = broker.predict(pl.DataFrame(rows), "--model", "code", "--precedents", 1)

    chapters = [{found["label"][:2] for found in answer["precedents"]} for answer in served]
    assert chapters == [{"09"}, {"02"}, set(), set()]
    assert filed["precedent_1"].str.head(2).to_list() == ["09", "02", None, None]
    assert (nameless.status_code, "importer" in nameless.text) == (400, True)
    assert Reply(model="code", predictions=served).model_dump()["predictions"] == served


def test_a_photo_reaches_the_model_only_as_bytes_in_the_body(broker, monkeypatch):
    photo, seen, predict = broker.files / "photo.png", {}, Linear.predict

    def watched(self, rows):
        seen.update({Path(path): Path(path).read_bytes() for path in rows["image"].drop_nulls()})
        return predict(self, rows)

    monkeypatch.setattr(Linear, "predict", watched)
    monkeypatch.chdir(broker.files)
    with serving(broker, model="code") as client:
        for cell in ["photo.png", str(photo), f"{client.base_url}/health", "bm90IGEgcGhvdG8="]:
            refused = client.post("/v1/predict", json={"rows": [{"text": "tea", "photo": cell}]})
            assert (refused.status_code, "photo in row 1" in refused.text) == (400, True)
        ask(client, {"text": "tea", "photo": base64.encodebytes(photo.read_bytes()).decode()}, "no photo")

    [(path, content)] = seen.items()
    assert content == photo.read_bytes()
    assert not path.exists()


def test_metrics_count_requests_and_rows(trained_once):
    with serving(trained_once) as client:
        ask(client, "green tea bags", "parts", "gift")
        client.post("/v1/predict", content="{")
        families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    assert samples["douane_predictions_total", "code", "review", "1"] == 2
    assert samples["douane_request_seconds_count", "/v1/predict", "400"] == 1
    assert samples["douane_model_version", "code"] == 1


def test_the_openapi_document_refers_only_to_what_it_holds(client):
    document = client.get("/openapi.json").json()
    references = {part.split('"')[0] for part in json.dumps(document).split('"$ref": "')[1:]}

    assert references <= {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}
    body = document["paths"]["/v1/predict"]["post"]["requestBody"]
    assert body["content"]["application/json"]["schema"]["required"] == ["rows"]
