"""Synthetic goods under a tree of labels, and a tiny random encoder that can learn them offline."""

import itertools
import zlib

import numpy as np
import polars as pl

from douane.components.families import Context, Dataset
from douane.components.tasks import TASKS

TREE = {
    "food": {"fruit": ["apple", "pear"], "drink": ["tea", "coffee"]},
    "tools": {"cutting": ["saw", "knife"], "fixing": ["screw", "nail"]},
}
NEW_LEAF = ["tools", "fixing", "rivet"]
PATHS = [[top, middle, leaf] for top in TREE for middle in TREE[top] for leaf in TREE[top][middle]]
FILLERS = ["red", "large", "box", "fresh", "small", "pack", "new", "best", "fine", "blue", "set", "bag"]


def goods(count, paths=PATHS, seed=0):
    random = np.random.default_rng(seed)
    rows = []
    for number, path in zip(range(count), itertools.cycle(paths)):
        words = [path[-1], *random.choice(FILLERS, random.integers(1, 5))]
        nodes = [" > ".join(path[: depth + 1]) for depth in range(len(path))]
        group = zlib.crc32(f"{seed} {number}".encode())
        rows.append(
            {"text": " ".join(random.permutation(words)), "path": nodes, "label": nodes[-1], "group": group}
        )
    return pl.DataFrame(rows, schema_overrides={"group": pl.UInt64})


def dataset_of(train, validation=None):
    return Dataset(train, goods(80, seed=1) if validation is None else validation, train.clear())


def context_in(folder, **options):
    return Context(scratch=folder / "scratch", cache=folder / "cache", accelerator="cpu", **options)


def accuracy(model, rows):
    return np.mean(np.array(model.classes)[model.predict(rows).classes[:, 0]] == rows["label"].to_numpy())


def reloaded(model, folder):
    folder.mkdir()
    model.save(folder)
    return type(model).load(folder)


def tiny_encoder(folder, architecture="bert"):
    """Write an encoder that knows these words and spells out others. Returns its folder."""
    import torch
    from transformers import AutoConfig, AutoModel, BertTokenizer

    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    words += [*FILLERS, *(path[-1] for path in [*PATHS, NEW_LEAF])]
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(words),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=80,
    )
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    BertTokenizer(vocab={word: position for position, word in enumerate(words)}).save_pretrained(folder)
    return str(folder)


def pairs_of(count, seed=0):
    """Pairs for the task `match`. Half of them name the same goods, among other words."""
    left, other = goods(count, seed=seed), goods(count, seed=seed + 100)
    same = np.random.default_rng(seed).random(count) < 0.5
    shifts = np.random.default_rng(seed + 1).integers(1, len(PATHS), count)
    right = other[(np.arange(count) + np.where(same, 0, shifts)) % count]
    label = pl.lit(pl.Series(same.astype(int))).cast(pl.String)
    text = TASKS["match"].text([pl.col("text"), pl.lit(right["text"])])
    return left.with_columns(text=text, label=label, path=pl.concat_list(label))


def tiny_parser(folder):
    """Write a spaCy pipeline that has learned to hang each word on the next. Returns its folder."""
    import spacy
    from spacy.training import Example

    spacy.util.fix_random_seed(0)
    pipeline, examples = spacy.blank("en"), []
    pipeline.add_pipe("parser", config={"min_action_freq": 1})
    for text in goods(16)["text"]:
        last = len(text.split()) - 1
        tree = {"heads": [*range(1, last + 1), last], "deps": ["amod"] * last + ["ROOT"]}
        examples.append(Example.from_dict(pipeline.make_doc(text), tree))
    optimiser = pipeline.initialize(lambda: examples)
    for _ in range(15):
        pipeline.update(examples, sgd=optimiser)
    pipeline.to_disk(folder)
    return str(folder)
