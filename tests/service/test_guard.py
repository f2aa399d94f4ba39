"""Who may ask, and how much."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from douane.components.families.linear import Linear
from tests.service.running import ask, eventually, serving

TOKEN = "a-token-for-the-tests"
QUESTION = {"rows": [{"text": "green tea bags"}]}


def test_only_loopback_is_bound_without_a_sound_token(site, monkeypatch):
    # The folder is no workspace, so nothing would listen even if this check were lost.
    assert "DOUANE_TOKEN" in site.refusal("serve", "--host", "0.0.0.0")
    assert "DOUANE_TOKEN" in site.refusal("serve", "--host", "")
    monkeypatch.setenv("DOUANE_TOKEN", "short")
    assert "16 or more" in site.refusal("serve")


def test_a_port_in_use_is_explained(client, trained_once):
    assert "another --port" in trained_once.refusal("serve", "--port", client.base_url.port)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_token_other_sites_are_refused(client, headers, status):
    assert client.post("/v1/predict", json=QUESTION, headers=headers).status_code == status
    assert client.get("/v1/models", headers=headers).status_code == status


def test_a_token_guards_all_but_the_probes_and_the_pages(trained_once):
    def statuses(**headers):
        return {
            client.post("/v1/predict", json=QUESTION, headers=headers).status_code,
            client.post("/invocations", json={"inputs": QUESTION["rows"]}, headers=headers).status_code,
            client.get("/v1/models", headers=headers).status_code,
            client.get("/metrics", headers=headers).status_code,
        }

    with serving(trained_once, token=TOKEN) as client:
        assert statuses() == statuses(Authorization=f"Bearer {TOKEN}x") == {401}
        assert statuses(Authorization=f"Bearer {TOKEN}", Host="douane.example") == {200}
        assert {client.get(path).status_code for path in ("/health", "/ready", "/ping", "/", "/docs")} == {
            200
        }


def test_too_much_is_refused_before_it_is_read(trained_once):
    with serving(trained_once, max_rows=3, max_megabytes=0.001) as client:
        with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60) as connection:
            connection.sendall(
                b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1001\r\n\r\n"
            )
            assert connection.recv(12) == b"HTTP/1.1 413"
        assert client.post("/v1/predict", content=iter([b" " * 600] * 2)).status_code == 413
        assert client.post("/v1/predict", json={"rows": QUESTION["rows"] * 4}).status_code == 413
        assert client.post("/invocations", json={"inputs": {"text": ["tea"] * 4}}).status_code == 413
        assert len(ask(client, *QUESTION["rows"] * 3)) == 3


@pytest.fixture
def slow_model(monkeypatch):
    """The model stops at the text `wait` until it is let go, and fails on `poison`."""
    go, batches, predict = threading.Event(), [], Linear.predict

    def held_up(self, rows):
        batches.append(rows["text"].to_list())
        if "wait" in batches[-1]:
            go.wait(120)
        if "poison" in batches[-1]:
            raise RuntimeError("poisoned")
        return predict(self, rows)

    monkeypatch.setattr(Linear, "predict", held_up)
    return go, batches


@pytest.mark.parametrize(("fourth", "status"), [({"wrong": "column"}, 400), ({"text": "poison"}, 500)])
def test_waiting_requests_share_a_batch_and_fail_alone(trained_once, slow_model, fourth, status):
    go, batches = slow_model
    with serving(trained_once, max_queue=4) as client, ThreadPoolExecutor(4) as threads:

        def send(row):
            return threads.submit(client.post, "/v1/predict", json={"rows": [row]})

        send({"text": "wait"})
        eventually(lambda: ["wait"] in batches)
        tea, shoes, bad = send({"text": "green tea"}), send({"text": "leather shoes"}), send(fourth)
        eventually(lambda: "douane_queue_requests 4" in client.get("/metrics").text)
        overflow = client.post("/v1/predict", json=QUESTION)
        go.set()

        assert (overflow.status_code, overflow.headers["Retry-After"]) == (429, "1")
        assert [one.result().json()["predictions"][0]["predicted"] for one in (tea, shoes)] == [
            "090210",
            "640399",
        ]
        assert bad.result().status_code == status
        assert any({"green tea", "leather shoes"} <= set(batch) for batch in batches)
