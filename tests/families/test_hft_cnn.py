import numpy as np
import polars as pl
import pytest
import torch

from douane.components.families.hft_cnn import HftCnn, HftCnnSettings
from douane.components.families.hft_cnn.lexicon import Lexicon
from douane.components.families.hft_cnn.network import Convolutions
from douane.components.training.text_networks import Texts, TokenVectors
from tests.families.goods import accuracy, context_in, dataset_of, goods, reloaded

TRAIN, UNSEEN = goods(320), goods(80, seed=2)


@pytest.mark.parametrize(("variant", "networks"), [("flat", 1), ("hier", 3), ("hft", 3)])
def test_each_variant_learns_and_survives_saving(variant, networks, tmp_path):
    settings = HftCnnSettings(variant=variant, vector_size=16, filters=16, epochs=3)
    model = reloaded(HftCnn.fit(dataset_of(TRAIN), settings, context_in(tmp_path)), tmp_path / "model")
    assert accuracy(model, UNSEEN) > 0.95
    assert model.served.table.shape[1] == 16 * networks
    odd = model.predict(pl.DataFrame({"text": ["", "???", "tea " * 100_000]}))
    np.testing.assert_allclose(odd.probabilities.sum(axis=1), 1, rtol=1e-5)


def test_a_row_in_a_strip_is_encoded_as_it_is_alone():
    rows = [np.arange(length) + length for length in (1, 5, 2, 9)]
    table = np.random.default_rng(0).normal(size=(20, 8))
    encoder = Convolutions(TokenVectors(table, [Texts(TRAIN, rows)]), filters=4)
    alone = [encoder.encode_vectors(encoder.tokens(row)[None]) for row in rows]
    torch.testing.assert_close(encoder(rows), torch.cat(alone))


def test_a_word_never_seen_is_spelled_in_known_pieces():
    lexicon = Lexicon.learn(["绿茶", "红茶", *["咖啡"] * 3], max_words=30)
    assert [[lexicon.words[token] for token in row] for row in lexicon(["花茶", "咖啡", "水"])] == [
        ["茶"],
        ["咖啡"],
        [""],
    ]
