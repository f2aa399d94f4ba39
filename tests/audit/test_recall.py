import io
import shutil
import sys

import polars as pl

from douane.components.cycle.plan import Plan
from tests.audit.story import partly_mislabelled, verify
from tests.site import declarations


def test_a_recall_finds_a_held_batchs_rows_in_a_later_dump_and_crowns_a_clean_successor(trained, tmp_path):
    held = partly_mislabelled(400, seed=1)
    trained.deliver(held, "held.csv")
    trained.deliver(pl.concat([held, declarations(100, seed=2)]), "dump.csv")
    assert trained.retrain()["decision"] == "promoted"
    assert [batch["file"] for batch in trained("audit", "lineage", "code")["snapshot"]["batches"]] == [
        "first.csv",
        "dump.csv",
    ]
    answers = trained.predict(declarations(3))
    entries = len(trained.workspace.ledger.read())

    shown = trained("audit", "recall", "held.csv", "--out", tmp_path / "answers.csv")

    [version] = shown["versions"]
    assert (version["version"], version["through"], version["predictions"]) == (2, ["a later file"], 3)
    assert pl.read_csv(tmp_path / "answers.csv")["prediction_id"].equals(answers["prediction_id"])
    assert "--reason" in trained.refusal("audit", "recall", "held.csv", "--yes")
    assert len(trained.workspace.ledger.read()) == entries

    done = trained("audit", "recall", "held.csv", "--yes", "--reason", "a faulty export")

    assert [(it["version"], it["decision"]) for it in done["retrained"]] == [(3, "promoted")]
    assert [version["version"] for version in done["versions"]] == [2]
    in_force = set(Plan(trained.workspace, "code").partition.rows["id"])
    assert in_force.isdisjoint(held["id"]) and "D2-0" in in_force
    lineages = [trained("audit", "lineage", f"code@{number}") for number in (1, 2, 3)]
    assert [lineage["tainted"] for lineage in lineages] == [False, True, False]
    assert [gain["rival"] for gain in lineages[2]["gate"]["comparisons"]] == ["commonest"]
    assert verify(trained)["ok"]


def test_on_a_terminal_it_asks_first_and_says_so_if_nothing_is_left_to_learn_from(trained, monkeypatch):
    def answering(text):
        keyboard = io.StringIO(text)
        keyboard.isatty = lambda: True
        monkeypatch.setattr(sys, "stdin", keyboard)
        return trained.attempt("audit", "recall", "first.csv")

    assert answering("n\n")[0] == 0
    assert not trained.workspace.history().withdrawn

    code, out, _ = answering("y\nstolen\n")
    assert (code, "code@1 still answers" in out) == (1, True)
    assert [gone.reason for gone in trained.workspace.history().withdrawn.values()] == ["stolen"]


def test_a_cancelled_row_is_followed_through_the_weights_that_a_child_started_from(trained):
    workspace = trained.workspace
    first = workspace.history().champion("code")
    [use] = trained("audit", "lineage", "D0-3")["declaration"]["versions"]
    trained.configure("# cancelled =", "cancelled =")
    cancellation = declarations(4).tail(1).with_columns(status=pl.lit("cancelled"))
    [receipt] = trained("ingest", trained.file(cancellation))
    [screening] = workspace.history().models["code"].screenings.values()
    workspace.ledger.append(screening.model_copy(update={"batch": receipt["batch"]}))
    # `linear` takes no parent, so the lineage is written out: 2 starts from 1, 3 from 2, and 4 afresh.
    for number, parent in [(2, 1), (3, 2), (4, None)]:
        fields = {"version": number, "parent": parent, "as_of": len(workspace.ledger.read())}
        shutil.copytree(workspace.version_folder("code", 1), workspace.version_folder("code", number))
        workspace.ledger.append(first.model_copy(update=fields))

    uses = trained("audit", "lineage", "D0-3")["declaration"]["versions"]
    recalled = trained("audit", "recall", "first.csv")["versions"]

    assert uses[0] == use
    assert [(use["version"], use["how"]) for use in uses] == [
        (1, "trained"),
        (2, "inherited"),
        (3, "inherited"),
    ]
    assert [version["through"][1:] for version in recalled] == [
        [],
        ["its parent, version 1"],
        ["its parent, version 2"],
        [],
    ]
