import json
import os
import shutil
import signal
import threading
from contextlib import nullcontext

import polars as pl
import pytest

from tests.flows import odd_families
from tests.forked import exit_code
from tests.site import Site, declarations

NAMES = ["Twin", "Looking", "Broken", "Unfinishable", "CutOff", "Deadly"]


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """The odd families, as an outside package would add them."""
    package = tmp_path / "packages" / "odd-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: odd\nVersion: 1\n")
    points = "".join(f"{name.lower()} = {odd_families.__name__}:{name}\n" for name in NAMES)
    (package / "entry_points.txt").write_text(f"[douane.families]\n{points}")
    monkeypatch.syspath_prepend(package.parent)


def competing(*names):
    return [word for name in names for word in ("--family", name)]


def leaderboard(site, version=2):
    return json.loads((site.root / f"models/code/{version}/evidence/leaderboard.json").read_bytes())


def states(site):
    """Of the workspace's runs, oldest first, in the Prefect that this process has started."""
    from prefect import get_client

    from douane.flows.runs import label

    with get_client(sync_client=True) as client:
        runs = [run for run in client.read_flow_runs() if label(site.workspace) in run.tags]
    return [run.state_type.value for run in sorted(runs, key=lambda run: run.created)]


def test_a_familys_failure_costs_the_others_nothing(trained):
    outcome = trained.retrain(*competing("broken", "unfinishable", "linear"))

    assert (outcome["version"], outcome["family"]) == (2, "linear")
    assert leaderboard(trained)["absent"].keys() == {"broken", "unfinishable"}


def test_a_server_that_is_down_is_not_taken_for_a_familys_failure(trained, monkeypatch):
    assert "A server did not answer" in trained.refusal("retrain", *competing("linear", "cutoff"), code=1)
    monkeypatch.setattr(odd_families.CutOff, "is_down", False)

    trained.retrain(*competing("linear", "cutoff"))

    assert [trial["family"] for trial in leaderboard(trained)["trials"] if trial["value"]] == [
        "linear",
        "cutoff",
    ]


def test_a_family_that_kills_the_process_is_left_out_and_no_run_stays_open(trained):
    for _ in range(2):
        assert exit_code(trained, "retrain", *competing("linear", "deadly")) == -signal.SIGKILL
    assert states(trained) == ["CRASHED", "RUNNING"]

    assert trained.retrain()["decision"] == "unchanged"
    assert states(trained) == ["CRASHED", "CRASHED"]

    assert trained.retrain(*competing("linear", "deadly"))["family"] == "linear"
    assert "died" in leaderboard(trained)["absent"]["deadly"]


def test_fits_that_are_sent_away_give_the_model_that_local_ones_give(trained, tmp_path, monkeypatch):
    from douane.components.training import errands
    from douane.flows import retrain

    trained.deliver(declarations(300, seed=1), "second.csv")
    trained.configure("trials = 1", "trials = 3")
    local = Site(shutil.copytree(trained.root, tmp_path / "local"))
    families, parcels, one_at_a_time = competing("linear", "twin", "ensemble"), [], threading.Lock()
    local.retrain(*families)

    def send(parcel):
        parcels.append(parcel)
        with one_at_a_time:
            return errands.run_errand(parcel)

    monkeypatch.setattr(retrain, "open_bench", lambda *_: nullcontext(errands.Away(send, slots=2)))
    trained.retrain(*families)

    def figures(site):
        outcomes = pl.read_parquet(site.root / "models/code/2/evidence/outcomes.parquet")
        return [
            (trial["family"], trial["parameters"], trial["value"]) for trial in leaderboard(site)["trials"]
        ], outcomes.rows()

    assert figures(trained) == figures(local)
    assert {result["family"] for result in leaderboard(trained)["results"]} == {"linear", "twin"}
    # Only a worker that was sent both members can have found this.
    assert "No other family adds anything" in leaderboard(trained)["absent"]["ensemble"]
    assert len(parcels) == 2 + sum(trial["state"] == "complete" for trial in leaderboard(trained)["trials"])


def test_photos_travel_with_a_fit_and_its_curves_and_figures_come_back(tmp_path):
    from douane.components.families import Context, Dataset
    from douane.components.training.errands import Away, run_errand

    photo, curves = tmp_path / "photo", []
    photo.write_text("pixels")
    rows = pl.DataFrame(
        {
            "text": ["pork", "tea"],
            "image": [str(photo), None],
            "path": [["a"], ["b"]],
            "label": ["a", "b"],
            "group": [1, 2],
        }
    )

    def send(parcel):
        photo.unlink()
        return run_errand(parcel)

    context = Context(tmp_path / "scratch", tmp_path / "cache", report=lambda *point: curves.append(point))
    Away(send, slots=1).fit("looking", {}, Dataset(rows, rows, rows.clear()), context)

    assert (context.figures / "seen.txt").read_text() == "pixels\nno photo"
    assert str(curves[0]) == "(0, {'loss': nan})"


def test_a_secret_in_an_error_reaches_neither_the_terminal_nor_prefect(trained, monkeypatch):
    from prefect import get_client

    monkeypatch.setenv("SOME_PASSWORD", secret := os.urandom(8).hex())

    def fail(*arguments):
        raise RuntimeError(f"refused {secret} at postgresql://optuna:hunter2@127.0.0.1/optuna")

    monkeypatch.setattr(odd_families.Broken, "fit", fail)

    message = trained.refusal("retrain", *competing("broken"), code=1)

    with get_client(sync_client=True) as client:
        stored = str([run.state.message for run in client.read_flow_runs()])
    assert "refused *** at postgresql://optuna:***@" in message and "refused ***" in stored
    assert secret not in stored and "hunter2" not in stored


@pytest.mark.parametrize(
    "accelerator, devices, nodes, expected",
    [
        ("auto", 1, [{}, {"CPU": 8}, {"CPU": 4}], ({"num_cpus": 4, "num_gpus": 0}, 2)),
        ("auto", 2, [{"CPU": 8}, {"CPU": 32, "GPU": 4}], ({"num_cpus": 16, "num_gpus": 2}, 2)),
        ("cpu", 1, [{"CPU": 32, "GPU": 4}], ({"num_cpus": 32, "num_gpus": 0}, 1)),
        ("gpu", 1, [{}], ({"num_cpus": 1, "num_gpus": 1}, 1)),
    ],
)
def test_a_fit_asks_ray_for_what_the_settings_name(trained_once, accelerator, devices, nodes, expected):
    from douane.components.settings import TrainingSettings
    from douane.flows.cluster import share_of

    assert share_of(nodes, TrainingSettings(accelerator=accelerator, devices=devices)) == expected
