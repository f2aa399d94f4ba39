import unicodedata

import numpy as np
import polars as pl
import pytest

from douane.components.errors import IntegrityError
from douane.components.features.vocabulary import Vocabulary

VAGUE = [
    *["parts", "Gift", "SPARE PARTS", "sample", "other goods", "misc. items", "n/a", "N.A."],
    *[
        "配件",
        "礼品",
        "其他配件",
        "零部件",
        "其他的礼品和样品",
        "부품",
        "선물",
        "기타 부품",
        "parts 配件 부품",
    ],
]
TRAINING = [
    "green tea",
    "frozen pork belly X200 5000",
    "绿茶饮料",
    "汽车配件",
    "냉동 돼지고기",
    "café",
    *VAGUE,
]


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary.learn(pl.Series(TRAINING))


def familiarity(vocabulary, *texts):
    return vocabulary.familiarity(pl.Series(texts, dtype=pl.String)).tolist()


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("green tea", 1),
        ("frozen herring", 1 / 2),
        ("pork belly AB-12 77", 2 / 3),
        ("spare tea parts", 1),
        ("绿茶饮料", 1),
        ("绿茶蛋糕", 1 / 3),
        ("绿茶 饮料", 1),
        ("茶", 1),
        ("汽车配件", 1),
        ("냉동 고등어", 1 / 2),
        ("pork绿茶", 1),
    ],
)
def test_familiarity_is_the_share_of_known_words(vocabulary, text, share):
    assert familiarity(vocabulary, text) == [pytest.approx(share)]


@pytest.mark.parametrize("text", ["", "  ", "?!", "5000", "X200", "замороженная свинина", "鞋", "zzz parts"])
def test_a_text_with_no_known_word_is_unfamiliar(vocabulary, text):
    assert familiarity(vocabulary, text) == [0]


@pytest.mark.parametrize("text", VAGUE)
def test_a_vague_text_is_unfamiliar_even_if_training_had_it(vocabulary, text):
    assert familiarity(vocabulary, text) == [0]


def test_case_width_and_composition_do_not_matter(vocabulary):
    decomposed = unicodedata.normalize("NFD", "CAFÉ 냉동")
    assert familiarity(vocabulary, "GREEN Tea", "ｇｒｅｅｎ", decomposed) == [1, 1, 1]


def test_words_do_not_run_from_one_row_into_the_next(vocabulary):
    texts = ["gre", "en", "蛋绿", "茶蛋", "tea", ""] * 500
    assert familiarity(vocabulary, *texts) == [0, 0, 0, 0, 1, 0] * 500


def test_no_texts_can_be_learned_or_judged(vocabulary):
    nothing = pl.Series([], dtype=pl.String)
    assert vocabulary.familiarity(nothing).dtype == np.float32
    assert familiarity(vocabulary) == []
    assert familiarity(Vocabulary.learn(nothing), "tea") == [0]


def test_a_saved_vocabulary_judges_alike_and_holds_no_text(vocabulary, tmp_path):
    vocabulary.save(tmp_path / "words.npy")
    texts = "green herring", "绿茶", "parts"
    assert familiarity(Vocabulary.load(tmp_path / "words.npy"), *texts) == [0.5, 1, 0]
    stored = (tmp_path / "words.npy").read_bytes()
    assert not any("green".encode(encoding) in stored for encoding in ("utf-8", "utf-32-le"))


def test_another_format_is_refused(tmp_path):
    np.save(tmp_path / "words.npy", np.array([99, 5], np.uint32))
    with pytest.raises(IntegrityError, match="format 99"):
        Vocabulary.load(tmp_path / "words.npy")
