import numpy as np
import pytest
import torch

from douane.components.errors import UnavailableError
from douane.components.families.cross_encoder import CrossEncoder
from douane.components.families.cross_encoder.family import PairSplitter
from douane.components.families.cross_encoder.network import PairEncoder
from douane.components.features.pretrained import fetch
from douane.components.training.text_networks import Texts, TokenVectors
from douane.components.training.transformer import load_encoder
from tests.families.goods import context_in, dataset_of, pairs_of, tiny_encoder


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "deberta-v2"])
def test_a_pair_among_others_is_encoded_as_it_is_alone(architecture, tmp_path):
    model, table, splitter = load_encoder(fetch(tiny_encoder(tmp_path, architecture)), None, 16)
    rows = pairs_of(9)
    tokens = PairSplitter(splitter)(rows["text"].to_list())
    encoder = PairEncoder(model, TokenVectors(table, [Texts(rows, tokens)])).eval()

    alone = [encoder.encode_vectors(encoder.tokens.marked(row)[None]) for row in tokens]

    torch.testing.assert_close(encoder(tokens), torch.cat(alone), atol=1e-4, rtol=1e-4)


def test_a_long_side_does_not_crowd_out_the_other(tmp_path):
    _, _, splitter = load_encoder(fetch(tiny_encoder(tmp_path)), None, 16)

    [row] = PairSplitter(splitter)(["box " * 500 + "\tred tea"])

    assert np.bincount(row[:, 1]).tolist() == [16, 4]


def test_it_needs_both_verdicts(tmp_path):
    matches = pairs_of(40).filter(label="1")

    with pytest.raises(UnavailableError, match="pairs that do not"):
        CrossEncoder.fit(dataset_of(matches, matches), CrossEncoder.Settings(), context_in(tmp_path))
