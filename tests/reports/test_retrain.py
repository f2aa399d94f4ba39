"""The report of a retrain, as a file, as Markdown and inside MLflow's own UI."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import polars as pl
import pytest
from markdown_it import MarkdownIt

from douane.components.registry.store import Store
from douane.components.reports.charts import Axis, precision_curve
from douane.components.reports.pages import plain
from douane.components.reports.retrain import Report, Score, report_path
from tests.service.browser import MARKUP, browsing, chromium
from tests.service.running import client_of, eventually
from tests.site import Site, declarations

NAMES = {"020329": "冷冻猪肉", "020230": "냉동 쇠고기", "090121": MARKUP, "090210": "![tea](x.png) | *green*"}
FILE = "<img src=x onerror=alert(2)>.csv"


def noisy(count, seed):
    """One text in twenty says nothing, so that there are mistakes to report."""
    rows = declarations(count, seed).filter(pl.col("code").is_in(list(NAMES)))
    brands = pl.col("text").str.extract(r"^(\w+ \w+)")
    return rows.with_columns(
        text=pl.when(pl.int_range(pl.len()) % 20 == 0).then(brands).otherwise("text"),
        chapter=pl.col("code").str.head(2),
        goods=pl.col("code").replace_strict(NAMES),
    )


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """Version 2 is held, after one good file and one broken one."""
    site = Site(tmp_path_factory.mktemp("reported") / "workspace")
    site.init(noisy(9000, 0), "--text", "text", "--label", "chapter,goods")
    site.retrain()
    site.configure("# approval = false", "approval = true")
    site.deliver(noisy(2000, 1), FILE)
    site.deliver(noisy(100, 2).drop("goods"), "broken.csv")
    assert site.retrain()["decision"] == "held"
    return site


def report_of(site, model, number):
    history = site.workspace.history()
    return Report(site.workspace, history, history.models[model].versions[number])


def test_the_decision_comes_first_and_the_figures_are_the_records(reported):
    report = report_of(reported, "goods", 2)
    page = report_path(reported.workspace, "goods", 2).read_text()
    text, metrics = re.sub(r"<[^>]*>", " ", page.partition("<body>")[2]), report.version.metrics

    assert page == report.html()
    assert re.findall(r"<h2>(.*)</h2>", page) == [
        "Held: a person must approve or reject version 2",
        "Champion against challenger",
        "How much of the answer is right",
        "In service",
        "Leaderboard",
        "The search for settings",
        "The mistakes that matter most",
        "The classes with the most mistakes",
        "How much can go without review",
        "Data quality",
    ]
    assert report.version.reason in text
    assert re.search(rf"Challenger \(version 2\)\s+{metrics['accuracy']:.1%}", text)
    assert re.search(rf"chapter\s+{metrics['level_1_accuracy']:.1%}", text)
    assert re.search(r"broken.csv\s+In quarantine", text)
    assert not re.search(r"<(script|img|link|a)\b|url\(|https?:", page)
    assert "roasted" not in page and str(reported.root) not in page


def test_a_first_version_without_mistakes_has_a_report(trained_once):
    page = report_of(trained_once, "code", 1).html()

    assert "Promoted: version 1 is the first in service" in page
    assert "Always the commonest label" in page and "Heading (4 digits)" in page


def test_too_few_rows_to_judge_still_give_a_report(site):
    site.init(declarations(12))

    assert site.retrain()["decision"] == "held"
    assert "Held: a person must" in report_path(site.workspace, "code", 1).read_text()
    assert report_of(site, "code", 1).markdown().startswith("# Held")


def test_users_text_stays_text_in_markdown(reported):
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = markdown.parse(report_of(reported, "goods", 2).markdown())
    inline = [child for token in tokens for child in token.children or []]

    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert {FILE, f"09 > {MARKUP}", f"09 > {NAMES['090210']}"} <= {child.content for child in inline}
    assert not re.search(r"www\.|://|@|\n", plain("www.a.example http://a.example\n\na@a.example"))


def test_the_interval_is_wilsons():
    score = Score.of("", pl.Series([True] * 81 + [False] * 182), 263)

    # The first example in Newcombe (1998).
    assert (round(score.low, 4), round(score.high, 4)) == (0.2553, 0.3662)


def test_rows_of_equal_confidence_are_accepted_together():
    right = pl.Series([True] * 30 + [True, False] * 35)

    assert precision_curve(pl.Series([0.9] * 30 + [0.5] * 70), right) == [(0.3, 1), (1, 0.65)]


@pytest.mark.parametrize("values", [[1], [0], [0.931, 0.975], [-1.2, 1.2], [0, 1]])
def test_an_axis_holds_its_values(values):
    axis = Axis.around(values)

    assert all(0 <= axis.place(value, 0, 100) <= 100 for value in values)
    assert 2 <= len(axis.ticks) <= 7


@pytest.fixture
def mlflow_ui(reported):
    chromium()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        "ui",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        Store(reported.workspace).uri,
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    with subprocess.Popen(
        [sys.executable, "-m", "mlflow", *command], cwd=reported.root, env=environment, start_new_session=True
    ) as server:
        try:
            with client_of(f"http://127.0.0.1:{port}") as client:

                def is_up():
                    assert server.poll() is None
                    with suppress(httpx.TransportError):
                        return client.get("/health").is_success

                eventually(is_up)
                yield str(client.base_url)
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def test_the_report_opens_inside_mlflow_and_markup_stays_text(reported, mlflow_ui):
    client = Store(reported.workspace).client
    run = client.get_run(client.get_model_version("goods", "2").run_id).info
    with browsing(mlflow_ui, width=1500) as visit:
        page = visit.page
        page.goto(f"/#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts")
        page.get_by_text("report.html", exact=True).click()
        report = page.frame_locator("iframe")

        assert report.locator("#decision h2").inner_text().startswith("Held")
        text = report.locator("body").inner_text()
        assert all(name in text for name in [FILE, *NAMES.values()])
        assert report.locator("img, script").count() == 0
        assert report.locator("svg.plot polyline").is_visible()
        assert visit.dialogs == []

        page.get_by_text("leaderboard.json", exact=True).click()
        page.get_by_text("validation_score").first.wait_for()
