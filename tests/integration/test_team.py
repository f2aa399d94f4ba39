"""Team mode on real servers, which `deploy/install-servers` installs and `deploy/servers` starts.

The tests share one workspace and tell one story, so they run in order.
"""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil
import pytest

from tests.site import Site, declarations
from tests.unattended import OPEN, Up, own_environment

pytestmark = pytest.mark.integration

DEPLOY = Path(__file__).parents[2] / "deploy"
REMOTE = "s3://douane/backup"


def variables(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


def free_ports(count):
    """The first of a row of them, below those that the kernel hands out."""
    while True:
        first = random.randrange(25000, 32000)
        with contextlib.suppress(OSError), contextlib.ExitStack() as taken:
            for port in range(first, first + count):
                taken.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


class Servers:
    def __init__(self, folder):
        self.folder = folder
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._environment = os.environ | {"PATH": path, "FIRST_PORT": str(free_ports(12))}

    def __call__(self, *arguments, hiding=None):
        """With `hiding`, the servers see an empty folder in its place."""
        command = [DEPLOY / "servers", self.folder, *arguments]
        if hiding:
            as_root = ["--map-root-user"] if os.geteuid() else []
            hide = ["sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hiding]
            command = ["unshare", "--mount", *as_root, *hide, *command]
        subprocess.run(command, env=self._environment, check=True)

    def processes(self, name):
        first = psutil.Process(int((self.folder / f"{name}.pid").read_text().split()[0]))
        return [first, *first.children(recursive=True)]

    def kill(self, name):
        processes = self.processes(name)
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        # Until they are reaped, PostgreSQL would take them for a server that still runs.
        psutil.wait_procs(processes, timeout=30)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("team")


@pytest.fixture(scope="module")
def servers(home):
    # Ray's sockets need a short path, and PostgreSQL's account must be able to reach its own.
    with tempfile.TemporaryDirectory(prefix="douane-", dir="/tmp") as folder:
        running = Servers(Path(folder))
        try:
            running("start", "postgres", "s3", "prefect", "mlflow")
            running("start", "ray", hiding=home)
            yield running
        finally:
            running("stop")


@pytest.fixture(scope="module")
def team(servers):
    """The team's environment. This process takes all of it but Prefect's, which it cannot change by now."""
    environment = variables(servers.folder / "client.env")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            if not name.startswith("PREFECT_"):
                patch.setenv(name, value)
        yield (
            own_environment() | environment | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        )


@pytest.fixture(scope="module")
def s3(team):
    from douane.components.operations.storage import s3

    return s3()


@pytest.fixture(scope="module")
def up(home, team):
    site = Site(home / "workspace")
    site.init(declarations(2000))
    (site.root / "inbox" / "first.csv").unlink()
    site.configure("trials = 1", "trials = 3")
    site.configure(
        "[training]", f'[operations]\nremote = "{REMOTE}"\ninbox = "s3://douane/inbox"\n[training]'
    )
    running = Up(site, team | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "PREFECT_CLIENT_MAX_RETRIES": "1"})
    try:
        yield running
    finally:
        running.stop()


@pytest.fixture(scope="module")
def mlflow(team):
    account = team["MLFLOW_TRACKING_USERNAME"], team["MLFLOW_TRACKING_PASSWORD"]
    with httpx.Client(base_url=f"{team['MLFLOW_TRACKING_URI']}/api/2.0", auth=account, timeout=120) as client:
        yield client


def champion_in(mlflow, **options):
    return mlflow.get("/mlflow/registered-models/alias?name=code&alias=champion", **options)


def files_taken(up):
    return [batch["file"] for batch in up.site("status")["batches"]]


def test_a_file_in_the_bucket_becomes_a_champion_trained_on_ray(up, s3, mlflow, team):
    import psycopg

    s3.pipe("douane/inbox/first.csv", declarations(2000).write_csv().encode())
    s3.pipe("douane/inbox/broken.csv", b"id,text\n1,no label\n")

    assert up.start().wait_for_version(1).decision == "promoted"

    # On a busy machine Ray may refuse its first client. That fault passes, so the run is tried again.
    *refused, last = up.at_rest()
    assert last["state_type"] == "COMPLETED"
    assert all(run["state_type"] == "COMPLETED" or "Ray client" in run["state"]["message"] for run in refused)
    assert champion_in(mlflow).json()["model_version"]["version"] == "1"
    assert not s3.find("douane/inbox")
    assert s3.find("douane/mlflow") and s3.find("douane/backup/dvc")
    assert not {"mlflow.db", "prefect.db", "optuna.db"} & {path.name for path in up.site.root.rglob("*.db")}
    with psycopg.connect(team["DOUANE_OPTUNA_STORAGE"].replace("+psycopg", "")) as optuna:
        [(trials,)] = optuna.execute("SELECT count(*) FROM trials WHERE state = 'COMPLETE'")
    assert trials > 1
    # Each trial, and the final model.
    fits = {"task_runs": {"name": {"like_": "fit-"}, "state": {"type": {"any_": ["COMPLETED"]}}}}
    up.until(lambda: up.prefect("task_runs/count", **fits) == trials + 1)
    up.site.configure("trials = 3", "trials = 1")


def test_a_reader_moves_no_alias_and_a_stranger_gets_nothing(up, mlflow, team, servers):
    reader, alias = ("auditor", "a long enough password"), {"name": "code", "alias": "champion"}
    subprocess.run([DEPLOY / "add-reader", reader[0]], input=reader[1], text=True, env=team, check=True)
    source = champion_in(mlflow, auth=reader).json()["model_version"]["source"]
    file = f"/mlflow-artifacts/artifacts/{source.partition(':/')[2]}/MLmodel"

    assert mlflow.get(file, auth=reader).status_code == 200
    assert mlflow.put(file, content=b"changed", auth=reader).status_code == 403
    for method, body in [("POST", alias | {"version": "1"}), ("DELETE", alias)]:
        answer = mlflow.request(method, "/mlflow/registered-models/alias", json=body, auth=reader)
        assert answer.status_code == 403

    assert champion_in(mlflow, auth=None).status_code == mlflow.get(file, auth=None).status_code == 401
    assert httpx.post(f"{team['PREFECT_API_URL']}/flow_runs/filter").status_code == 401
    assert httpx.get(f"{team['AWS_ENDPOINT_URL']}/douane/backup/manifest.json").status_code == 403
    behind_s3 = int((servers.folder / "first-port").read_text()) + 10
    assert httpx.get(f"http://127.0.0.1:{behind_s3}/buckets/douane/backup/manifest.json").status_code == 401


def test_every_server_listens_on_loopback_only(servers):
    addresses = set()
    for name in ("postgres", "s3", "prefect", "mlflow", "ray"):
        for process in servers.processes(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                addresses |= {
                    found.laddr.ip for found in process.net_connections() if found.status == "LISTEN"
                }
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


@pytest.mark.parametrize("victim", ["worker", "mlflow", "postgres"])
def test_a_kill_in_mid_run_loses_no_batch_and_leaves_no_run_stuck(up, servers, mlflow, victim):
    name, number = f"{victim}.csv", len(up.versions()) + 1
    up.site.deliver(declarations(200, seed=number), name)
    up.until(lambda: "Searching" in up.log().partition(f"Checking {name}")[2])
    [cut_off] = [run for run in up.runs() if run["state_type"] in OPEN]

    if victim == "worker":
        up.child("worker").kill()
    else:
        servers.kill(victim)
        # By name: Ray may have refused an earlier run, and this one would outlast a brief outage.
        up.until(lambda: f"Run {cut_off['name']} failed, and is tried again" in up.log())
        servers("start", victim)

    version = up.wait_for_version(number)
    states = {run["id"]: run["state_type"] for run in up.at_rest()}
    assert states[cut_off["id"]] in ("FAILED", "CRASHED")
    assert states[version.prefect_run] == "COMPLETED"
    assert files_taken(up).count(name) == 1
    history = up.site.workspace.history()
    assert history.snapshot_of(version) == list(history.batches)
    assert len(mlflow.get("/mlflow/model-versions/search").json()["model_versions"]) == number
    running = {"experiment_ids": ["1"], "filter": "attributes.status = 'RUNNING'"}
    assert not mlflow.post("/mlflow/runs/search", json=running).raise_for_status().json().get("runs")


def test_twenty_files_in_a_minute_give_at_most_three_runs(up, s3):
    before, names = len(up.at_rest()), [f"burst-{number}.csv" for number in range(20)]
    started = time.monotonic()
    for number, name in enumerate(names):
        # In five bunches, each followed by a lull that would start a run of its own.
        time.sleep(max(started + 13 * (number // 4) + number % 4 - time.monotonic(), 0))
        rows = declarations(20, seed=100 + number)
        if number % 2:
            s3.pipe(f"douane/inbox/{name}", rows.write_csv().encode())
        else:
            up.site.deliver(rows, name)

    up.until(lambda: set(names) <= set(files_taken(up)))

    assert len(up.at_rest()) - before <= 3
    assert sorted(name for name in files_taken(up) if name in names) == sorted(names)
    assert "duplicate" not in up.log().partition("Checking burst")[2]
    up.until(lambda: not up.prefect("task_runs/count", task_runs={"state": {"type": {"any_": OPEN}}}))


def test_no_secret_is_in_a_log_a_run_a_command_line_git_or_the_remote(up, servers, s3):
    secrets = variables(servers.folder / "secrets.env")
    secrets = [value.rpartition(":")[2].encode() for value in secrets.values() if len(value) > 32]
    processes = psutil.Process(up.process.pid).children(recursive=True)
    processes += [
        process for name in ("s3", "prefect", "mlflow", "ray") for process in servers.processes(name)
    ]
    places = {
        "command lines": str([process.as_dict(["cmdline"]) for process in processes if process.is_running()]),
        "runs": str(
            [up.prefect(f"{kind}/filter") for kind in ("flow_runs", "task_runs", "logs", "deployments")]
        ),
        "git": subprocess.check_output(["git", "-C", up.site.root, "log", "--patch"], text=True),
    }
    places = {name: text.encode() for name, text in places.items()} | s3.cat("douane/backup", recursive=True)
    files = [up.log_file, *servers.folder.glob("*.log"), *up.site.root.rglob("*")]
    places |= {path: path.read_bytes() for path in files if path.is_file()}

    assert not [name for name, content in places.items() if any(secret in content for secret in secrets)]


def test_a_deleted_workspace_comes_back_from_the_remote(up):
    site, questions = up.site, declarations(200, seed=99).drop("code")
    assert up.stop() == 0
    answers = site.predict(questions)
    site("backup")
    status, ledger = site("status"), (site.root / "ledger.jsonl").read_bytes()
    kept = {
        path: path.read_bytes()
        for part in ("quarantine", "predictions")
        for path in site.root.glob(f"{part}/[!.]*")
    }
    shutil.rmtree(site.root)

    assert site("recover", REMOTE)["origin"]

    assert site("status") == status
    assert (site.root / "ledger.jsonl").read_bytes().startswith(ledger)
    assert len(kept) == 3 and all(path.read_bytes() == content for path, content in kept.items())
    assert (
        site.predict(questions)
        .drop("prediction_id", strict=False)
        .equals(answers.drop("prediction_id", strict=False))
    )
    site("audit", "verify")


def test_s3_lets_only_one_of_two_writers_commit(team):
    from douane.components.operations.storage import Bucket, ChangedError

    bucket = Bucket("s3://douane/race")
    bucket.swap("manifest.json", b"first", None)
    _, tag = bucket.read("manifest.json")
    bucket.swap("manifest.json", b"second", tag)

    for stale in (None, tag):
        with pytest.raises(ChangedError):
            bucket.swap("manifest.json", b"third", stale)
    assert bucket.read("manifest.json")[0] == b"second"
