"""Word vectors to start from: a user's file, a pretrained encoder's table, or the training texts."""

import gzip
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from ..errors import InputError, UnavailableError
from ..families.base import Context
from ..features.pretrained import fetch
from ..features.word_vectors import WordVectors, learn_vectors
from ..files import hash_file
from .decisions import Decisions
from .encoders import small_encoder

FROM_TEXTS = "texts"
COMMON_WORDS = 30_000
"""The source's first words are kept even if no training row has them."""
MOST_OWN_WORDS = 100_000
MOST_FILE_WORDS = 400_000
LEARNED_SIZE = 128
LEARNED_WORDS = 1_000_000
"""gensim reads about this many, in five epochs or fewer."""
FILE_SUFFIXES = {".txt", ".vec", ".bin", ".gz"}


def starting_vectors(
    source: str | None, sentences: list[list[str]], context: Context, decisions: Decisions
) -> tuple[WordVectors, dict[str, str]]:
    """Centred vectors with a deviation of 1, and the hash of the weights that they came from.

    A training word that the source lacks starts at random.
    """
    counts = Counter(word for sentence in sentences for word in sentence)
    own = [word for word, _ in counts.most_common(MOST_OWN_WORDS)]
    if source is None:
        source = small_encoder(pl.Series([" ".join(sentence) for sentence in sentences]))
        source = source if decisions.settle("pretrained_vectors", _can_be_had(source)) else FROM_TEXTS
    if source == FROM_TEXTS:
        found, hashes = _learned(sentences, counts.total(), context.seed), {}
    elif (file := Path(source).expanduser()).is_file() or file.suffix in FILE_SUFFIXES:
        found, hashes = _from_file(file), {source: hash_file(file)}
    else:
        found, hashes = _from_encoder(source, own)

    words = list(dict.fromkeys([*own, *found.words[:COMMON_WORDS]]))
    matrix = np.random.default_rng(context.seed).standard_normal(
        (len(words), found.matrix.shape[1]), np.float32
    )
    places = np.array([found.positions.get(word, -1) for word in words])
    if len(known := found.matrix[places[places >= 0]]) > 1:
        centred = known - known.mean(axis=0)
        matrix[places >= 0] = centred / max(centred.std(), 1e-9)
    return WordVectors(words, matrix), hashes


def _can_be_had(encoder: str) -> bool:
    try:
        return bool(fetch(encoder))
    except UnavailableError:
        return False


def _learned(sentences: list[list[str]], words: int, seed: int) -> WordVectors:
    some = sentences[:: words // LEARNED_WORDS + 1]
    epochs = int(np.clip(LEARNED_WORDS // max(words, 1), 1, 5))
    return learn_vectors(some, size=LEARNED_SIZE, epochs=epochs, seed=seed, sg=1, min_count=2)


def _from_file(file: Path) -> WordVectors:
    from gensim.models import KeyedVectors

    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as lines:
            # word2vec's first line gives the table's shape. GloVe has none.
            headed = len(lines.readline(100_000).split()) == 2
        read = KeyedVectors.load_word2vec_format(
            str(file.resolve()),
            binary=".bin" in file.suffixes,
            no_header=not headed,
            encoding="utf-8-sig",
            limit=MOST_FILE_WORDS,
        )
    except (OSError, ValueError, EOFError, TypeError) as error:
        raise InputError(
            f"{file} cannot be read as word vectors ({error}). "
            "Name a GloVe or word2vec file in UTF-8, or a binary word2vec file that ends in .bin."
        ) from error
    if not read.vectors.size or not np.isfinite(read.vectors).all():
        raise InputError(f"{file} must have a word and its finite numbers on each line, with spaces between.")
    # Files list the commonest spelling first.
    first = {str(word).lower(): place for place, word in reversed(list(enumerate(read.index_to_key)))}
    words = sorted(first, key=first.__getitem__)
    return WordVectors(words, read.vectors[[first[word] for word in words]])


def _from_encoder(name: str, own: list[str]) -> tuple[WordVectors, dict[str, str]]:
    """A word is the sum of its tokens, shortened to the length of one."""
    from .transformer import load_encoder

    pretrained = fetch(name)
    _, table, splitter = load_encoder(pretrained, layers=1, max_tokens=16)
    tokenizer = splitter.tokenizer
    listed = tokenizer.decode_batch(
        [[token] for token in range(min(COMMON_WORDS, tokenizer.get_vocab_size()))]
    )
    words = list(dict.fromkeys([*(word.strip().lower() for word in listed if word.strip().isalnum()), *own]))
    spelled = tokenizer.encode_batch_fast(words, add_special_tokens=False)
    table = table - table.mean(axis=0)
    matrix = np.stack([table[word.ids].sum(axis=0) / max(len(word.ids), 1) ** 0.5 for word in spelled])
    return WordVectors(words, matrix), {pretrained.name: pretrained.sha256}
