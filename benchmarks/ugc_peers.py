"""The other ways to fuse that the paper compares with. Each takes the features that `ugc-fusion` takes."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from douane.components.families import Context
from douane.components.families.ugc_fusion.senses import Features
from douane.components.features.pretrained import fetch
from douane.components.training.encoders import SMALL_ENGLISH
from douane.components.training.runner import Lesson, Plan, train

SKETCH = 4096
PHOTO_TOKENS = 4
TEXT_TOKENS = 40
"""As in ViLT."""

Labels = NDArray[np.int64]


def _standard(learned: Features, tested: Features) -> list[NDArray[np.float32]]:
    """Each source's training rows and then its test rows, centred, with a mean length of about 1."""
    tables = []
    for source, table in learned.items():
        centred = np.nan_to_num(np.vstack([table, tested[source]]) - np.nanmean(table, axis=0))
        tables.append(centred / np.linalg.norm(centred[: len(table)], axis=1).mean())
    return tables


def _softmax(features: NDArray[np.floating], labels: Labels) -> Labels:
    model = LogisticRegression(C=30, max_iter=200).fit(features[: len(labels)], labels)
    return model.predict(features[len(labels) :])


def concatenation(learned: Features, labels: Labels, tested: Features) -> Labels:
    return _softmax(np.hstack(_standard(learned, tested)), labels)


def compact_bilinear(learned: Features, labels: Labels, tested: Features) -> Labels:
    """Fukui and others (2016): count sketches, multiplied as spectra, then a signed root and one length."""
    random, spectrum = np.random.default_rng(0), 1
    for table in _standard(learned, tested):
        # With a constant, the product also holds each source alone.
        table = np.hstack([table, np.ones((len(table), 1), np.float32)])
        size = table.shape[1]
        places = np.arange(size), random.integers(SKETCH, size=size)
        spectrum = spectrum * np.fft.rfft(
            table @ csr_array((random.choice([-1, 1], size), places), (size, SKETCH))
        )
    pooled = np.fft.irfft(spectrum).astype(np.float32)
    rooted = np.sign(pooled) * np.sqrt(np.abs(pooled))
    return _softmax(rooted / np.linalg.norm(rooted, axis=1, keepdims=True), labels)


class JointTransformer(Lesson):
    """Stands in for ViLT. As in MMBT (Kiela and others, 2019), a text encoder gets photo tokens."""

    def __init__(self, texts: list[str], photos: NDArray[np.float32], labels: Labels) -> None:
        super().__init__()
        pretrained = fetch(SMALL_ENGLISH)
        self.encoder, self.tokenizer = pretrained.load(AutoModel), pretrained.load(AutoTokenizer)
        self.texts, self.photos, self.labels = texts, photos, labels
        width = self.encoder.config.hidden_size
        self.new_tokens = torch.nn.Linear(photos.shape[1], PHOTO_TOKENS * width)
        self.new_head = torch.nn.Linear(width, labels.max() + 1)

    def forward(self, rows: NDArray[np.int64]) -> torch.Tensor:
        device = self.new_head.weight.device
        texts = [self.texts[row] for row in rows]
        words = self.tokenizer(
            texts, padding=True, truncation=True, max_length=TEXT_TOKENS, return_tensors="pt"
        ).to(device)
        photos = self.new_tokens(torch.tensor(self.photos[rows], device=device)).unflatten(
            1, (PHOTO_TOKENS, -1)
        )
        vectors = torch.cat([photos, self.encoder.get_input_embeddings()(words.input_ids)], dim=1)
        mask = functional.pad(words.attention_mask, (PHOTO_TOKENS, 0), value=1)
        states = self.encoder(inputs_embeds=vectors, attention_mask=mask).last_hidden_state
        return self.new_head((states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True))

    def loss(self, rows: NDArray[np.int64]) -> torch.Tensor:
        logits = self(rows)
        return functional.cross_entropy(logits, torch.tensor(self.labels[rows], device=logits.device))


def joint_transformer(
    texts: list[str], learned: Features, labels: Labels, tested: Features, context: Context
) -> Labels:
    """`texts` are those of the training rows and then the test rows."""
    torch.manual_seed(0)
    [photos] = _standard({"image": learned["image"]}, tested)
    lesson = JointTransformer(texts, photos, labels)
    epochs = 3 if len(labels) > 2000 else 8
    train(lesson, Plan("joint", len(labels), epochs, 32, 1e-4, {"new_": 2e-3}, checks=0), context)
    with torch.no_grad():
        batches = np.array_split(np.arange(len(labels), len(texts)), 16)
        return torch.cat([lesson(batch) for batch in batches]).argmax(dim=1).numpy()
