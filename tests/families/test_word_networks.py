import gzip
import itertools
import pickle
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from gensim.models import KeyedVectors

from douane.components.errors import InputError, UnavailableError
from douane.components.families.word_networks import CapsuleBigru, CnnBigruCrf, GCaps, TextSgn
from douane.components.families.word_networks.cnn_bigru_crf import log_partition
from douane.components.families.word_networks.layers import Capsules
from douane.components.families.word_networks.training import Course
from douane.components.files import hash_file
from douane.components.training import word_tables
from douane.components.training.decisions import Decisions
from tests.families.goods import context_in, dataset_of, goods, pairs_of, reloaded, tiny_encoder, tiny_parser

SMALL = {"vectors": "texts", "width": 8, "epochs": 0.1}
GLOVE = "tea 1 0 0\ncoffee 0.9 0.1 0\nTea 5 5 5\nsaw 0 0 1\nunseen 0 1 0\n"


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    return tiny_parser(tmp_path_factory.mktemp("parser"))


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        (CapsuleBigru, {}),
        (CapsuleBigru, {"recurrent": "bilstm", "capsules": 0, "siamese": False, "similarity": "flat"}),
        (CapsuleBigru, {"recurrent": "none", "attention": False, "routing_rounds": 1}),
        (GCaps, {"recurrent": "gru"}),
        (GCaps, {"recurrent": "none", "capsules": 0}),
        (CnnBigruCrf, {}),
        (CnnBigruCrf, {"recurrent": "none", "convolutions": False, "crf": False}),
        (TextSgn, {"edges": "unlabelled"}),
    ],
)
def test_the_served_model_answers_each_row_as_the_padded_network_did(family, changes, parser, tmp_path):
    settings = family.Settings(**SMALL, **changes, **({"parser": parser} if family is TextSgn else {}))
    rows = pairs_of(120) if family is CapsuleBigru else goods(120)
    dataset = dataset_of(rows[:100], rows[100:])
    course = Course(
        family._reader(dataset, settings), dataset, settings, context_in(tmp_path, task=family.tasks[0])
    )
    lesson = family._lesson(course, settings)

    _, served = course.teach(lesson)

    padded = lesson.head(lesson.encoder(course.validation.tokens)).softmax(dim=1).detach()
    np.testing.assert_allclose(served.probabilities(course.validation.tokens), padded, atol=2e-3)


def test_routing_sends_words_to_the_capsule_on_which_they_agree():
    torch.manual_seed(0)
    words, present = torch.randn(1, 1, 8).repeat(1, 6, 1), torch.ones(1, 6, 1)
    once, thrice = Capsules(8, 4, rounds=1), Capsules(8, 4, rounds=3)
    thrice.load_state_dict(once.state_dict())

    before, after = (layer(words, present).norm(dim=2)[0] for layer in (once, thrice))

    assert after[before.argmax()] > before.max()
    assert after[before.argmin()] < before.min()


def test_the_crf_sums_over_every_tagging_of_the_words_that_are_there():
    torch.manual_seed(0)
    emissions, transitions = torch.randn(1, 4, 3), torch.randn(3, 3)
    taggings = itertools.product(range(3), repeat=3)
    scores = [
        emissions[0, range(3), tags].sum() + transitions[tags[:-1], tags[1:]].sum() for tags in taggings
    ]

    total = log_partition(emissions, transitions, torch.tensor([[[1], [1], [1], [0]]]))

    torch.testing.assert_close(total[0], torch.stack(scores).logsumexp(0))


def test_text_sgn_keeps_its_parser_and_the_parser_keeps_no_text(parser, tmp_path):
    own = shutil.copytree(parser, tmp_path / "parser")
    rows = goods(80).with_columns(pl.col("text") + " confidential")
    model = TextSgn.fit(dataset_of(rows), TextSgn.Settings(**SMALL, parser=str(own)), context_in(tmp_path))
    shutil.rmtree(own)

    for copy in reloaded(model, tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.reader(["red large tea"])[0][:, 2].tolist() == [1, 2, 2]
        np.testing.assert_array_equal(copy.predict(rows).probabilities, model.predict(rows).probabilities)
    assert b"confidential" not in np.load(tmp_path / "model" / "parser.npz")["weights"].tobytes()


def test_a_missing_parser_is_named(tmp_path):
    with pytest.raises(UnavailableError, match="spacy download"):
        TextSgn.fit(dataset_of(goods(80)), TextSgn.Settings(parser="nowhere"), context_in(tmp_path))


def vectors_from(source, folder):
    context = context_in(folder)
    sentences = [["tea", "coffee", "saw", "teapot"]] * 3
    return word_tables.starting_vectors(source and str(source), sentences, context, Decisions(context))


@pytest.mark.parametrize("name", ["glove.txt", "glove.txt.gz", "windows.txt", "word2vec.vec", "word2vec.bin"])
def test_vectors_come_from_the_users_file(name, tmp_path):
    file, plain = tmp_path / name, tmp_path / "plain"
    plain.write_text(GLOVE)
    if name.startswith("word2vec"):
        KeyedVectors.load_word2vec_format(plain, no_header=True).save_word2vec_format(
            file, binary="bin" in name
        )
    else:
        content = GLOVE.replace("\n", "\r\n").encode("utf-8-sig") if "windows" in name else GLOVE.encode()
        file.write_bytes(gzip.compress(content) if name.endswith("gz") else content)

    vectors, hashes = vectors_from(file, tmp_path)

    tea, coffee, saw = vectors.matrix[:3]
    assert vectors.words == ["tea", "coffee", "saw", "teapot", "unseen"]
    assert np.linalg.norm(tea - coffee) < np.linalg.norm(tea - saw) / 5
    assert hashes == {str(file): hash_file(file)}


@pytest.mark.parametrize("content", [None, "", "tea 1 0 0\nsaw 1 0\n", "tea 1 nan 0\nsaw 1 0 0\n", "a;b;c\n"])
def test_a_file_that_holds_no_vectors_is_refused(content, tmp_path):
    if content is not None:
        (tmp_path / "vectors.txt").write_text(content)

    with pytest.raises(InputError, match=r"vectors\.txt"):
        vectors_from(tmp_path / "vectors.txt", tmp_path)


def test_by_default_vectors_come_from_an_encoder_or_else_from_the_texts(tmp_path, monkeypatch):
    encoder = tiny_encoder(tmp_path / "encoder")
    monkeypatch.setattr(word_tables, "small_encoder", lambda texts: encoder)
    vectors, hashes = vectors_from(None, tmp_path / "with")
    assert "rivet" in vectors.words
    assert list(hashes) == [encoder]

    (tmp_path / "encoder" / "model.safetensors").unlink()
    vectors, hashes = vectors_from(None, tmp_path / "without")
    assert (len(vectors.words), hashes) == (4, {})
