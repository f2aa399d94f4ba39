import polars as pl
import pytest

from douane.components.evaluation.contradictions import suspect


def answered(thought, confidence, count, contradicted):
    said = ["01".replace(thought, "")] * contradicted + [thought] * (count - contradicted)
    return pl.DataFrame({"target": said}).with_columns(
        path=pl.concat_list("target"),
        predicted_path=pl.lit([thought]),
        agrees=pl.col("target") == thought,
        confidence=confidence,
        top_confidence=confidence,
    )


@pytest.mark.parametrize(("contradicted", "held"), [(250, False), (500, True)])
def test_a_hard_class_is_held_only_far_beyond_its_own_usual_mistakes(contradicted, held):
    scored = pl.concat([answered("0", 0.96, 5000, 150), answered("1", 0.85, 1400, contradicted)])

    assert (suspect(scored.with_row_index("group"), "the champion") is not None) == held
