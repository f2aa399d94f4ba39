import numpy as np
import pytest

from douane.components.features.word_vectors import WordVectors, learn_vectors

SENTENCES = [[f"w{word}" for word in row] for row in np.random.default_rng(0).integers(300, size=(3000, 10))]


@pytest.mark.parametrize("subwords", [None, (2, 3)])
def test_the_seed_decides_the_vectors(subwords):
    first, again, other = (
        learn_vectors(SENTENCES, size=8, epochs=1, seed=seed, subwords=subwords).matrix for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_words_after_the_ten_thousandth_are_learned():
    long = [word for sentence in SENTENCES for word in sentence] + ["late", "last"] * 50
    trained, untrained = (learn_vectors([long], size=8, sample=0, ticks=ticks) for ticks in (None, []))
    late = trained.positions["late"]
    assert not np.allclose(trained.matrix[late], untrained.matrix[late])


def test_too_few_words_give_no_vectors():
    assert learn_vectors([["one"], []], size=8).matrix.shape == (0, 8)


def test_vectors_survive_saving(tmp_path):
    learned = learn_vectors([["茶", "green tea"]], size=8)
    learned.save(tmp_path / "words.npz")
    loaded = WordVectors.load(tmp_path / "words.npz")
    assert loaded.words == learned.words
    assert np.array_equal(loaded.matrix, learned.matrix)
