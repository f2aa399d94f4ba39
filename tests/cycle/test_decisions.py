"""Suspect batches, and people's decisions on batches and versions."""

from pathlib import Path

import polars as pl
import pytest

from douane.components.cycle.contest import Contest
from douane.components.cycle.plan import Plan
from tests.site import GOODS, declarations


def shuffled(rows):
    return rows.with_columns(pl.col("code").shuffle(seed=0))


def in_force(site):
    return set(Plan(site.workspace, "code").partition.rows["id"])


def promote_second(site):
    site.deliver(declarations(300, seed=1), "second.csv")
    assert site.retrain()["decision"] == "promoted"


def test_a_batch_of_shuffled_labels_is_held_and_does_not_block_the_next(trained):
    bad, good = shuffled(declarations(300, seed=1)), declarations(300, seed=2)
    trained.deliver(bad, "bad.csv")
    outcome = trained.retrain()

    assert (outcome["decision"], outcome["version"]) == ("held", 1)
    assert "contradict the champion" in outcome["reason"]
    [held] = trained.model()["held"]
    assert held["file"] == "bad.csv"
    assert "most likely to be mislabelled" in Path(held["report"]).read_text()

    trained.deliver(pl.concat([bad, good]), "cumulative.csv")
    assert trained.retrain()["decision"] == "promoted"
    wrong = bad.filter(bad["code"] != declarations(300, seed=1)["code"])
    assert in_force(trained).isdisjoint(wrong["id"])
    assert in_force(trained) >= set(good["id"])


def test_a_reclassification_is_learned_once_it_is_approved(trained):
    moved = declarations(400, seed=1).with_columns(pl.col("code").replace("851713", "950450"))
    trained.deliver(moved, "moved.csv")
    assert "class 95" in trained.retrain()["reason"]
    assert in_force(trained).isdisjoint(moved["id"])

    ruling = trained("approve", "code", "--reason", "a new ruling on handsets")

    assert ruling["who"]
    assert trained.model()["held"] == []
    assert trained.retrain()["version"] == 2
    assert in_force(trained) >= set(moved["id"])


def test_the_corrected_copy_of_a_rejected_batch_counts_in_full(trained):
    rows = declarations(400, seed=1)
    trained.deliver(
        rows.with_columns(pl.col("code").replace({"610910": "640399", "640399": "610910"})), "bad.csv"
    )
    assert trained.retrain()["decision"] == "held"
    trained("reject", "code", "--reason", "two chapters changed places")
    assert trained.model()["held"] == []

    trained.deliver(rows, "corrected.csv")

    assert trained.retrain()["decision"] == "promoted"
    assert in_force(trained) >= set(rows["id"])


@pytest.mark.parametrize("sound_rows", [0, 500])
def test_a_first_batch_of_noise_is_held_and_spoils_no_later_model(site, sound_rows):
    noise = pl.concat([shuffled(declarations(1500, seed=5)), declarations(sound_rows, seed=6)])
    site.init(noise)
    assert site.retrain()["decision"] == "held"

    site.deliver(declarations(1000), "good.csv")

    assert site.retrain()["decision"] == "promoted"
    assert in_force(site).isdisjoint(noise["id"])


def test_new_kinds_of_goods_are_learned_without_a_person_and_show_as_drift(trained):
    goods = GOODS | {
        "940360": "wooden wardrobe dresser oak cabinet sideboard",
        "420221": "handbag purse tote clutch",
    }
    trained.deliver(declarations(600, seed=1, goods=goods), "wider.csv")

    assert trained.retrain()["decision"] == "promoted"
    *_, screening = trained.workspace.history().models["code"].screenings.values()
    assert 0.7 < screening.metrics["accuracy"] < 0.9
    assert "labels" in screening.drifted


def test_with_approval_on_a_good_model_waits_for_a_person(trained):
    trained.configure("# approval = false", "approval = true")
    trained.deliver(declarations(300, seed=1), "second.csv")

    assert trained.retrain()["decision"] == "held"
    assert (trained.model()["champion"], trained.model()["held"][0]["version"]) == (1, 2)
    assert "--reason" in trained.refusal("approve", "code", "--reason", " ")
    trained("approve", "code", "--reason", "checked")
    assert trained.predict(declarations(1))["model_version"][0] == "2"
    assert "Nothing is held" in trained.refusal("approve", "code", "--reason", "again")


def test_a_rollback_holds_the_batch_behind_the_bad_version(trained):
    assert "no sound champion" in trained.refusal("rollback", "code", "--reason", "too early")
    promote_second(trained)

    trained("rollback", "code", "--reason", "complaints")

    assert trained.predict(declarations(1))["model_version"][0] == "1"
    assert trained.retrain()["decision"] == "unchanged"
    trained.deliver(pl.concat([declarations(300, seed=1), declarations(1, seed=2)]), "one-more-row.csv")
    trained.retrain()
    assert in_force(trained) == {*declarations(2000)["id"], "D2-0"}


def test_a_rollback_during_training_is_not_undone_by_that_training(trained, monkeypatch):
    promote_second(trained)
    trained.deliver(declarations(300, seed=2), "third.csv")
    finish = Contest.finish

    def roll_back_first(contest):
        monkeypatch.setattr(Contest, "finish", finish)
        rollback = trained.spawn("rollback", "code", "--reason", "complaints")
        assert rollback.wait(timeout=300) == 0
        return finish(contest)

    monkeypatch.setattr(Contest, "finish", roll_back_first)
    trained.retrain()

    history = trained.workspace.history()
    learned = [history.batches[batch].file for batch in history.snapshot_of(history.champion("code"))]
    assert learned == ["first.csv", "third.csv"]


def test_a_changed_model_is_refused(trained):
    manifest = trained.root / "models" / "code" / "1" / "model" / "model.json"
    manifest.write_text(manifest.read_text().replace("020329", "020322"))
    questions = trained.file(declarations(1))

    assert "SHA-256" in trained.refusal("predict", questions, "--out", trained.files / "out.csv", code=1)
