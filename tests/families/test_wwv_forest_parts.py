"""Balancing, text vectors, the window search and the cascade, on synthetic rows."""

import os
import subprocess
from random import Random

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.tree import DecisionTreeClassifier

from douane.components.errors import UnavailableError
from douane.components.families.base import Context
from douane.components.families.wwv_forest import Settings
from douane.components.families.wwv_forest.balance import augment, balance, listed_words, nearest_words
from douane.components.families.wwv_forest.cascade import NO_HEAD
from douane.components.families.wwv_forest.deep_forest import PYTHON_VARIABLE, grow_deep_forest
from douane.components.families.wwv_forest.growth import Rows, grow_cascade
from douane.components.families.wwv_forest.text import Corpus, TextEncoder
from douane.components.families.wwv_forest.window import choose_window
from douane.components.features.algebra import class_centres
from douane.components.features.forest import Forest
from douane.components.features.word_vectors import WordVectors
from douane.components.training.pace import Pace


def blobs(rows, classes, spread=0.3):
    random = np.random.default_rng(0)
    labels = (np.arange(rows) % classes).astype(np.int32)
    features = random.normal(size=(classes, 12))[labels] + random.normal(scale=spread, size=(rows, 12))
    return Rows(features.astype(np.float32), labels, np.arange(rows))


def part(rows, which):
    return Rows(*(column[which] for column in rows))


def test_balancing_bounds_classes_and_keeps_copies_in_their_group():
    labels = np.repeat([0, 1, 2, 3], [400, 150, 40, 2]).astype(np.int32)
    corpus = Corpus(
        [[f"w{row}", *"abcdefghi"] for row in range(len(labels))], labels, np.arange(len(labels)) + 7
    )
    balanced, sources = balance(corpus, 100, 300, lambda word: [], seed=0)
    assert np.bincount(balanced.labels).tolist() == [300, 150, 100, 10]
    assert set(sources) >= set(range(400, len(labels)))
    for sentence, group in zip(balanced.sentences, balanced.groups, strict=True):
        assert set(sentence) <= set(corpus.sentences[group - 7])
    assert all(len(sentence) == 10 for sentence in corpus.sentences)


def test_augmentation_replaces_inserts_swaps_and_deletes():
    words, random = list("abcde"), Random(0)
    copies = {"".join(augment(words, lambda word: [word.upper()], random)) for _ in range(2000)}
    assert {"aBcde", "abcdeA", "bacde", "abde"} <= copies


def test_synonyms_come_from_a_list_or_from_near_vectors():
    listed = listed_words(["Sofa, couch", "Bp01A01= 台灯 桌灯", "Bp01A02# 苹果 香蕉"])
    assert [listed(word) for word in ("sofa", "台灯", "苹果")] == [["couch"], ["桌灯"], []]
    near = nearest_words(WordVectors(["sofa", "couch", "tea"], np.float32([[1, 0], [0.8, 0.6], [0, -1]])))
    assert [near(word) for word in ("sofa", "tea", "new")] == [["couch"], [], []]


def test_training_rows_look_no_easier_than_new_ones():
    """Each product has words of its own, in two variants, so nothing tells the label of a new one."""
    products = np.repeat(np.arange(200), 2)
    sentences = [[f"own{product}", f"too{product}", f"shared{product // 4 % 5}"] for product in products]
    corpus = Corpus(sentences, (products % 4).astype(np.int32), products)
    encoder = TextEncoder.fit(corpus, 50, Settings(vector_size=32, epochs=10), seed=0)

    def apparent_accuracy(vectors):
        return ((vectors @ class_centres(vectors, corpus.labels, 4).T).argmax(axis=1) == corpus.labels).mean()

    assert apparent_accuracy(encoder.encode(sentences)) > 0.6
    assert apparent_accuracy(encoder.encode_as_new(corpus, corpus)) == pytest.approx(0.25)


def test_the_search_finds_a_window_that_reaches_past_the_noise():
    random = np.random.default_rng(0)
    labels = (np.arange(600) % 20).astype(np.int32)
    noise = random.integers(200, size=(600, 12))
    sentences = [
        [f"{label}-{random.integers(6)}", *map(str, row)] for label, row in zip(labels, noise, strict=True)
    ]
    corpus, pace = Corpus(sentences, labels, np.arange(600)), Pace()
    train, validation = corpus.take(np.arange(400)), corpus.take(np.arange(400, 600))
    window, curve = choose_window(train, validation, Settings(vector_size=16), 0, pace)
    assert pace.steps == {"window": window}
    assert curve[window].precision == max(scores.precision for scores in curve.values())
    assert curve[window].precision > curve[5].precision + 0.05


def test_flat_trees_answer_as_scikit_learn_does():
    features, labels, _ = blobs(500, 7, spread=2)
    # Neighbouring float32 values, whose midpoint rounds to one of them.
    features[:, 0] = 1000 + np.float32(2**-14) * labels
    trees = [
        DecisionTreeClassifier(max_depth=depth, max_features=4, random_state=0) for depth in (2, 5, None)
    ]
    forests = []
    for tree in (tree.fit(features, labels).tree_ for tree in trees):
        counts = csr_array(tree.value[:, 0] * (tree.children_right < 0)[:, None])
        forests.append(Forest.of_tree(tree.feature, tree.threshold, tree.children_right, counts))
    expected = np.mean([tree.predict_proba(features) for tree in trees], axis=0)
    assert np.allclose(Forest.join(forests).probabilities(features, 7), expected, atol=1e-6)


def test_thousands_of_classes_cost_no_more_room_than_their_rows():
    rows = blobs(10_000, 2000, spread=0.1)
    train, validation = part(rows, slice(8000)), part(rows, slice(8000, None))
    cascade = grow_cascade(train, validation, Settings(trees=6, min_layers=2, max_layers=2), 0, Pace())
    assert (cascade.predict(validation.features).classes[:, 0] == validation.labels).mean() > 0.8
    assert sum(array.nbytes for array in cascade.arrays().values()) < 24 * 8000 * 24


def test_class_vectors_do_not_leak_the_labels_of_a_group():
    """Labels are random and each row comes twice. Leaked labels would let the second layer stop at once."""
    rows = part(blobs(300, 2, spread=1000), np.repeat(np.arange(300), 2))
    settings = Settings(trees=30, min_split=2, min_layers=2)
    first, second = grow_cascade(rows, part(rows, slice(0)), settings, 0, Pace()).layers
    assert len(second[0].nodes) > 0.7 * len(first[0].nodes)


def test_the_cascade_grows_until_validation_stops_improving():
    rows, depths = blobs(1200, 10, spread=1.5), set()
    train, validation = part(rows, slice(800)), part(rows, slice(800, None))
    for seed in range(5):
        scores = {}
        cascade = grow_cascade(train, validation, Settings(trees=6), seed, Pace(), scores.__setitem__)
        best = max(scores, key=scores.get)
        assert len(cascade.layers) == best + 1 == len(scores) - 1
        assert (cascade.predict(validation.features).classes[:, 0] == validation.labels).mean() == scores[
            best
        ]
        depths.add(len(cascade.layers))
    assert len(depths) > 1


def test_the_other_engine_says_how_to_set_it_up(tmp_path, monkeypatch):
    monkeypatch.delenv(PYTHON_VARIABLE, raising=False)
    with pytest.raises(UnavailableError, match=PYTHON_VARIABLE):
        grow_deep_forest(blobs(20, 2), Settings(), Context(tmp_path, tmp_path), NO_HEAD)


@pytest.mark.skipif(PYTHON_VARIABLE not in os.environ, reason="deep-forest has no environment here")
def test_the_other_engines_trees_answer_as_it_does_itself(tmp_path):
    rows = blobs(900, 4, spread=2)
    np.savez(tmp_path / "rows.npz", features=rows.features, labels=rows.labels)
    script = """
import numpy, deepforest
features, labels = numpy.load("rows.npz").values()
model = deepforest.CascadeForestClassifier(
    backend="sklearn", n_estimators=2, n_trees=20, max_layers=2, min_samples_split=10, random_state=0
)
model.fit(features[:600], labels[:600])
numpy.save("expected.npy", model.predict_proba(features[600:]))
"""
    subprocess.run([os.environ[PYTHON_VARIABLE], "-c", script], cwd=tmp_path, check=True)
    settings = Settings(forest_pairs=2, trees=20, max_layers=2)
    cascade = grow_deep_forest(part(rows, slice(600)), settings, Context(tmp_path, tmp_path), NO_HEAD)
    ranking = cascade.predict(rows.features[600:])
    expected = np.take_along_axis(np.load(tmp_path / "expected.npy"), ranking.classes, axis=1)
    assert len(cascade.layers) == 2
    # A class vector that lies exactly on the edge of a bin may round to the other side in float32.
    assert np.isclose(ranking.probabilities, expected, atol=1e-5).all(axis=1).mean() > 0.98
