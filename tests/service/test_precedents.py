import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from douane.components.serving.precedents import Precedents
from tests.site import declarations


def archive(texts, clients=None):
    rows = pl.DataFrame(
        {"text": texts, "client": clients or [None] * len(texts)}, {"text": str, "client": str}
    )
    return Precedents(rows.with_columns(label=pl.lit("tea")), by_client=clients is not None)


def test_similarities_are_the_cosines_of_tf_idf():
    texts, asked = [*declarations(200)["text"].unique(), "tea tea tea bags"], declarations(20, seed=1)["text"]
    vectorizer = TfidfVectorizer(sublinear_tf=True).fit(texts)
    cosines = (vectorizer.transform(asked) @ vectorizer.transform(texts).T).toarray()

    found = archive(texts).nearest(asked, 3)

    assert found["similarity"].to_numpy() == pytest.approx(-np.sort(-cosines)[:, :3].ravel(), abs=1e-3)


def test_chinese_goes_by_pairs_of_characters_within_one_text():
    found = archive(["不锈钢保温", "杯子", "温杯", "保险钢"]).nearest(pl.Series(["保温杯"]), 4)

    assert found["text"].to_list() == ["温杯", "不锈钢保温"]


def test_a_text_finds_only_the_rows_of_its_client():
    precedents = archive(["green tea", "black tea", "white tea"], ["A", "B", None])

    found = precedents.nearest(pl.Series(["tea"] * 4), 3, pl.Series(["B", "C", None, " A "]))

    assert found.select("position", "text").rows() == [(0, "black tea"), (3, "green tea")]


@pytest.mark.parametrize(("texts", "asked"), [([], ["tea"]), ([""], ["tea"]), (["tea"], []), (["tea"], [""])])
def test_nothing_finds_nothing(texts, asked):
    assert archive(texts).nearest(pl.Series(asked, dtype=pl.String), 2).is_empty()
