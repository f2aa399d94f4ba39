"""The gate's rules, on made-up outcomes."""

import numpy as np
import polars as pl
import pytest

from douane.components.evaluation.gate import Conditions, best_rival, decide
from douane.components.settings import GateSettings


def outcomes(rows, gained=0, lost=0, rival="champion"):
    """The challenger alone gets the first rows right, and the rival alone the last ones."""
    position = np.arange(rows)
    columns = {
        "group": position.astype(np.uint64),
        "top": (position % 7).astype(str),
        "new": position % 10 == 0,
    }
    return pl.DataFrame({**columns, "challenger": position < rows - lost, rival: position >= gained})


def verdict(table, rows_per_second=1000, megabytes=10, after_rollback=False, **settings):
    measured = {"rows_per_second": rows_per_second, "megabytes": megabytes, "after_rollback": after_rollback}
    return decide(table, Conditions(settings=GateSettings(**settings), **measured))


@pytest.mark.parametrize(
    ("table", "decision", "words"),
    [
        (outcomes(2000, 120, 60), "promoted", "better than the champion"),
        (outcomes(2000, 40, 42), "promoted", "no worse"),
        (outcomes(2000, 60, 120), "rejected", "worse than the champion"),
        (outcomes(2000, 70, 85), "rejected", "may be more than 1.5 points worse"),
        (outcomes(200, 10, 10), "held", "too few to tell"),
        (outcomes(30), "held", "too few to tell"),
        (outcomes(0), "held", "too few to tell"),
        (outcomes(500, 200, 10, "commonest"), "promoted", "clearly beats"),
        (outcomes(500, 30, 25, "commonest"), "rejected", "does not clearly beat"),
        (outcomes(12, 3, 1, "commonest"), "held", "too few to tell"),
    ],
)
def test_the_decision_follows_the_evidence(table, decision, words):
    found = verdict(table)

    assert found.decision == decision
    assert words in found.reason


def test_small_losses_cannot_add_up_past_the_best_earlier_champion():
    table = outcomes(2000, 10, 70, "best_earlier").with_columns(champion="challenger")

    assert verdict(table.drop("best_earlier")).decision == "promoted"
    assert "worse than the best earlier champion" in verdict(table).reason


def test_a_champion_becomes_the_bar_only_by_more_than_luck():
    lucky, better = (outcomes(2000, gained, 100, "best_earlier") for gained in (105, 140))

    assert best_rival(lucky.with_columns(champion="challenger")) == "best_earlier"
    assert best_rival(better.with_columns(champion="challenger")) == "champion"


def test_many_rows_of_one_product_count_once():
    table = outcomes(2000, 300, 80)
    best_seller = table.with_columns(group=pl.when(pl.col("champion")).then("group").otherwise(0))

    assert verdict(table).decision == "promoted"
    assert verdict(best_seller).decision == "rejected"


@pytest.mark.parametrize(
    ("harmed", "where"), [({"top": pl.lit("85")}, "class 85"), ({"new": True}, "the new rows")]
)
def test_harm_in_one_slice_holds_a_model_that_is_better_overall(harmed, where):
    table = outcomes(2000, 100, 30).with_columns(new=False)
    table = pl.concat([table.head(1950), table.tail(50).with_columns(**harmed)])

    found = verdict(table)
    assert found.decision == "held"
    assert where in found.reason


def test_limits_on_speed_and_size_reject_even_a_better_model():
    better = outcomes(2000, 120, 20)

    assert "too slow" in verdict(better, rows_per_second=1).reason
    assert "too large" in verdict(better, max_megabytes=5).reason


@pytest.mark.parametrize("condition", [{"approval": True}, {"after_rollback": True}])
def test_approval_holds_a_good_model_and_does_not_save_a_bad_one(condition):
    assert verdict(outcomes(2000, 120, 20), **condition).decision == "held"
    assert verdict(outcomes(2000, 20, 120), **condition).decision == "rejected"
