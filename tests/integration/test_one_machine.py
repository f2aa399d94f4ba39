"""`douane up` with no settings. The tests share one `up`, and each leaves it at rest for the next."""

import signal
import stat
from pathlib import Path

import httpx
import pytest

from tests.site import Site, declarations
from tests.unattended import OPEN, Up, Webhook, own_environment

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def webhook():
    with Webhook() as hook:
        yield hook


@pytest.fixture(scope="module")
def up(tmp_path_factory, webhook):
    site = Site(tmp_path_factory.mktemp("one-machine") / "workspace")
    site.init(declarations(2000))
    running = Up(site, own_environment() | {"DOUANE_NOTIFY": webhook.url}).start()
    try:
        running.wait_for_version(1)
        running.at_rest()
        yield running
    finally:
        running.stop()


def test_the_first_file_becomes_a_champion_with_a_report(up):
    assert up.site.model()["champion"] == 1
    [run] = up.runs()
    assert run["state_type"] == "COMPLETED"
    assert up.versions()[0].prefect_run == run["id"]
    [report] = up.prefect("artifacts/filter")
    assert report["flow_run_id"] == run["id"]


def test_without_the_password_nothing_is_read_or_started(up):
    [deployment] = up.prefect("deployments/filter")
    start = f"{up.shown['prefect']}/api/deployments/{deployment['id']}/create_flow_run"
    model = f"{up.shown['mlflow']}/api/2.0/mlflow/registered-models/get?name=code"
    with httpx.Client(trust_env=False, timeout=60) as stranger:
        for auth in (None, ("douane", "guess")):
            assert stranger.post(start, json={}, auth=auth).status_code == 401
            assert stranger.get(model, auth=auth).status_code == 401
        from_a_page = {"Origin": "http://page.example", "Access-Control-Request-Method": "POST"}
        assert "access-control-allow-origin" not in stranger.options(start, headers=from_a_page).headers

    assert stat.S_IMODE(Path(up.shown["password_file"]).stat().st_mode) == 0o600
    assert not any(
        up.account[1] in word for role in ("prefect", "worker") for word in up.child(role).cmdline()
    )


def test_mlflow_shows_the_champion_and_changes_nothing(up):
    with httpx.Client(base_url=up.shown["mlflow"], auth=up.account, trust_env=False, timeout=60) as mlflow:
        api, alias = "/ajax-api/2.0/mlflow", {"name": "code", "alias": "champion"}
        assert "<html" in mlflow.get("/").text
        champion = mlflow.get(f"{api}/registered-models/alias", params=alias).json()["model_version"]
        assert champion["version"] == "1"
        assert mlflow.post(f"{api}/runs/search", json={"experiment_ids": ["1"]}).json()["runs"]
        gate = mlflow.get(
            "/get-artifact", params={"run_id": champion["run_id"], "path": "evidence/gate.json"}
        )
        assert gate.json()["verdict"]["decision"] == "promoted"

        assert mlflow.post(f"{api}/registered-models/alias", json=alias | {"version": "1"}).status_code == 403
        assert mlflow.request("DELETE", f"{api}/registered-models/alias", json=alias).status_code == 403


def test_a_second_up_is_refused(up):
    second = up.site.spawn("up", env=up.environment)
    assert "already runs" in second.communicate()[1]
    assert second.returncode == 2


def test_a_person_is_told_once_and_an_approval_starts_a_retrain(up, webhook):
    policy = "[models.code.retrain]\nmin_new_rows = 100000\non_drift = false\n"
    up.site.configure("[training]", f"{policy}[training]")
    rows = declarations(600, seed=1)
    up.site.deliver(rows.drop("code"), "<b>no labels.csv")
    up.site.deliver(rows.with_columns(rows["code"].shuffle(seed=0)), "shuffled.csv")
    up.site.deliver(declarations(100, seed=2), "few.csv")
    up.until(lambda: len(webhook.messages) == 2)
    up.until(lambda: not list(up.site.workspace.inbox.iterdir()))
    assert up.at_rest()[-1]["state_type"] == "COMPLETED"
    assert len(up.versions()) == 1
    assert "deliver it again" in webhook.about("‹b›no labels.csv is in quarantine")[0]["text"]
    assert "approve code --batch" in webhook.about("shuffled.csv is held")[0]["text"]

    up.site("approve", "code", "--reason", "The codes were checked.")

    assert up.wait_for_version(2).metrics["training_rows"] > up.versions()[0].metrics["training_rows"] + 400
    up.at_rest()
    assert len(webhook.messages) == 2


def test_a_fault_that_will_not_pass_is_reported_and_not_retried(up, webhook):
    before = len(up.runs())
    up.site.configure("trials = 1", 'trials = 1\nfamilies = ["lineal"]')

    [message] = up.until(lambda: webhook.about("retraining failed"))

    assert "Did you mean 'linear'?" in message["text"]
    assert [run["state_type"] for run in up.at_rest()[before:]] == ["FAILED"]
    assert "tried again" not in up.log()


def test_the_schedule_starts_a_run_that_finds_nothing_new(up):
    schedule = '[operations]\nschedule = "* * * * *"\ntimezone = "Asia/Seoul"\n'
    up.site.configure('families = ["lineal"]', "")
    up.site.configure("[training]", f"{schedule}[training]")

    def schedules():
        return [found["schedule"] for found in up.prefect("deployments/filter")[0]["schedules"]]

    assert up.until(schedules) == [{"cron": "* * * * *", "timezone": "Asia/Seoul", "day_or": True}]
    up.until(lambda: any(run["auto_scheduled"] and run["state_type"] == "COMPLETED" for run in up.runs()))
    assert len(up.versions()) == 2
    up.site.configure(schedule, "")
    up.until(lambda: not schedules())


def test_a_server_that_dies_is_started_again(up):
    up.child("mlflow").kill()
    assert httpx.get(f"{up.shown['mlflow']}/health", timeout=240, trust_env=False).status_code == 200
    assert "The mlflow process ended" in up.log()


def test_after_a_power_cut_the_work_is_taken_up_and_no_run_stays_open(up):
    up.site.configure("min_new_rows = 100000", "")
    up.site.deliver(declarations(300, seed=3), "third.csv")
    up.until(lambda: "Checking third.csv" in up.log())
    [cut_off] = [run["id"] for run in up.runs() if run["state_type"] in OPEN]
    up.stop(signal.SIGKILL)

    up.start().wait_for_version(3)

    assert {run["id"]: run["state_type"] for run in up.at_rest()}[cut_off] == "CRASHED"
    assert [batch["file"] for batch in up.site("status")["batches"]].count("third.csv") == 1


def test_it_stops_cleanly_and_has_logged_no_secret(up, webhook):
    assert up.stop(signal.SIGINT) == 0
    assert up.account[1] not in up.log()
    assert webhook.url.rpartition("/")[2] not in up.log()
    assert "Traceback" not in up.log()
