from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from douane.components.errors import UnavailableError
from douane.components.families import Family, Ranking, find_family
from douane.components.families.ensemble import Ensemble, EnsembleSettings
from douane.components.families.hft_cnn import HftCnn, HftCnnSettings
from tests.families.goods import NEW_LEAF, accuracy, context_in, dataset_of, goods, reloaded

CLASSES = [f"class {number:02}" for number in range(30)]


def numbered(numbers):
    labels = [CLASSES[number % len(CLASSES)] for number in numbers]
    return pl.DataFrame({"text": map(str, numbers), "label": labels, "group": numbers})


VALIDATION, UNSEEN = numbered(range(600)), numbered(range(600, 2000))


class Guesser(Family):
    """Sees each row's class through noise of its own."""

    fit = save = load = None

    def __init__(self, seed, skill, cost=1, classes=CLASSES):
        self.classes, self.cost, self.asked = classes, cost, 0
        truth = numbered(range(2000))["label"].to_numpy()[:, None] == np.array(classes)
        odds = np.exp(skill * (np.random.default_rng(seed).normal(size=truth.shape) + skill * truth))
        self.probabilities = odds / odds.sum(axis=1, keepdims=True)

    def predict(self, rows):
        self.asked += len(rows)
        return Ranking.of(self.probabilities[rows["text"].cast(int).to_numpy()])


def combine(folder, members, validation=VALIDATION, **settings):
    context = context_in(folder, members=members)
    return Ensemble.fit(dataset_of(validation, validation), EnsembleSettings(**settings), context)


def test_it_beats_its_members_and_drops_those_that_add_nothing(tmp_path):
    members = {"one": Guesser(1, 2), "other": Guesser(2, 2, classes=CLASSES[::-1])}
    ensemble = combine(tmp_path, members | {"blind": Guesser(3, 0.01), "twin": Guesser(1, 2)})
    assert ensemble.parts().keys() == members.keys()
    assert accuracy(ensemble, UNSEEN) > max(accuracy(member, UNSEEN) for member in members.values()) + 0.15
    ranking = ensemble.predict(UNSEEN)
    assert ranking.probabilities[:, 0].mean() == pytest.approx(accuracy(ensemble, UNSEEN), abs=0.04)
    assert all(len(set(row)) == 10 for row in ranking.classes)


@pytest.mark.parametrize(
    ("members", "rows", "reason"),
    [
        ({"one": Guesser(1, 2)}, 600, "two other families"),
        ({"one": Guesser(1, 2), "other": Guesser(2, 2)}, 5, "validation rows"),
        ({"one": Guesser(1, 2), "twin": Guesser(1, 2)}, 600, "adds anything to one"),
    ],
)
def test_it_stands_back_where_there_is_nothing_to_combine(members, rows, reason, tmp_path):
    with pytest.raises(UnavailableError, match=reason):
        combine(tmp_path, members, VALIDATION.head(rows))


def test_the_cascade_spares_the_slow_member(tmp_path):
    members = {"slow": Guesser(1, 3, cost=10), "fast": Guesser(2, 3)}
    whole, cascade = combine(tmp_path, members), combine(tmp_path, members, cascade=True)
    members["slow"].asked = 0
    spared = accuracy(cascade, UNSEEN)
    assert 0 < members["slow"].asked < 0.7 * len(UNSEEN)
    assert spared > accuracy(whole, UNSEEN) - 0.015
    alone = [cascade.predict(UNSEEN[row : row + 1]).probabilities for row in range(20)]
    np.testing.assert_array_equal(np.vstack(alone), cascade.predict(UNSEEN[:20]).probabilities)
    assert cascade.predict(UNSEEN.clear()).classes.shape == (0, 10)


def test_real_members_are_finished_saved_and_loaded(tmp_path):
    rows, linear = goods(160), find_family("linear")
    # Each member knows half of the classes, so both are needed.
    food, tools = (dataset_of(rows.filter(pl.col("label").str.starts_with(top))) for top in ("food", "tools"))
    members = {
        "linear": linear.fit(food, linear.Settings(), context_in(tmp_path / "linear")),
        "hft-cnn": HftCnn.fit(tools, HftCnnSettings(variant="flat", epochs=2), context_in(tmp_path / "cnn")),
    }
    ensemble = combine(tmp_path, members, goods(80, seed=1))
    assert accuracy(ensemble, rows) > 0.6
    finished = ensemble.finish(replace(food, validation=goods(9, [NEW_LEAF], seed=2)), context_in(tmp_path))
    assert set(finished.classes) - set(ensemble.classes) == {"tools > fixing > rivet"}
    loaded = reloaded(finished, tmp_path / "model")
    assert loaded.classes == finished.classes
    np.testing.assert_array_equal(loaded.predict(rows).probabilities, finished.predict(rows).probabilities)
