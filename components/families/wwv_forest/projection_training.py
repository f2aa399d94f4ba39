"""Training the projection through Lightning, once without each fold. This imports torch."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch.nn import functional

from ...features.forest import Matrix
from ...features.word_vectors import WordVectors
from ...training.runner import Lesson, Plan, train
from ..base import Context
from .cascade import BLOCK
from .projection import Projection, term_matrix, terms_of
from .settings import Settings
from .text import Corpus

FOLDS = 5
MOST_TERMS = 20_000
TERM_GAIN = 25.0
"""The length of a text's terms as an input. That of a photo's standardised features is about twice this."""
PHOTO_DROPOUT = 0.03
"""The share of photos hidden in each step, so that it learns to do without."""


class Trained(NamedTuple):
    projection: Projection
    """The mean of the folds' projections."""
    out_of_fold: Matrix
    """Each training row, by the projection that did not learn from its group."""
    head: Matrix
    """Width x classes: the softmax layer that it was trained under."""
    steps: dict[str, int]


class _Folds(Lesson):
    """One projection for each fold. They share one softmax layer, which keeps them in one space."""

    def __init__(self, photos: Matrix, terms: csr_array, corpus: Corpus, width: int) -> None:
        super().__init__()
        self.photos, self.terms, self.labels = photos, terms, corpus.labels.astype(np.int64)
        self.folds = np.unique(corpus.groups, return_inverse=True)[1] % FOLDS
        seen = photos[~np.isnan(photos[:, 0])][: 5 * BLOCK]
        self.mean, self.deviation = seen.mean(axis=0), seen.std(axis=0) + 0.01 * seen.std() + 1e-9
        self.photo = torch.nn.Parameter(torch.zeros(photos.shape[1], FOLDS * width))
        self.offset = torch.nn.Parameter(torch.zeros(FOLDS * width))
        self.term = torch.nn.Parameter(torch.zeros(terms.shape[1], FOLDS * width))
        self.head = torch.nn.Parameter(torch.nn.init.orthogonal_(torch.empty(width, self.labels.max() + 1)))

    def forward(self, rows: NDArray[np.int64]) -> torch.Tensor:
        """Rows x folds x width."""
        photos, terms = self._tensor((self.photos[rows] - self.mean) / self.deviation), self.terms[rows]
        shown = ~photos[:, :1].isnan()
        if self.training:
            shown &= torch.rand_like(photos[:, :1]) >= PHOTO_DROPOUT
        read = functional.embedding_bag(
            self._tensor(terms.indices),
            self.term,
            self._tensor(terms.indptr[:-1]),
            mode="sum",
            per_sample_weights=self._tensor(terms.data * TERM_GAIN),
        )
        seen = (photos.nan_to_num() @ self.photo + TERM_GAIN * self.offset) * shown
        return (seen + read).view(len(rows), FOLDS, -1)

    def loss(self, rows: NDArray[np.int64]) -> torch.Tensor:
        row, fold = np.nonzero(self.folds[rows, None] != np.arange(FOLDS))
        scores = self(rows)[row, fold] @ self.head
        return functional.cross_entropy(scores, self._tensor(self.labels[rows][row]), label_smoothing=0.1)

    def _tensor(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.as_tensor(array, device=self.head.device)


def train_projection(photos: Matrix, corpus: Corpus, settings: Settings, context: Context) -> Trained:
    """`photos` is NaN in the rows that have none."""
    counts = Counter(term for sentence in corpus.sentences for term in terms_of(sentence))
    # The empty term matches nothing. It is there for data without any text, as torch needs one.
    words = ["", *(term for term, count in counts.most_common(MOST_TERMS) if count > 1)]
    terms = term_matrix(WordVectors(words, np.empty((len(words), 0), np.float32)), corpus.sentences)
    torch.manual_seed(context.seed)
    network = _Folds(photos, terms, corpus, settings.projection_size)
    rows = np.arange(len(photos))
    batch_size = int(np.clip(len(rows) // 25, 8, 256))
    plan = Plan("projection", len(rows), settings.projection_epochs, batch_size, 3e-4, weight_decay=0.05)
    outcome = train(network, plan, context)

    network.requires_grad_(False)
    blocks = np.split(rows, range(BLOCK, len(rows), BLOCK))
    out_of_fold = [network(block).numpy()[np.arange(len(block)), network.folds[block]] for block in blocks]
    photo, offset, term = (
        weights.unflatten(-1, (FOLDS, -1)).mean(-2).numpy()
        for weights in (network.photo, TERM_GAIN * network.offset, TERM_GAIN * network.term)
    )
    photo = photo / network.deviation[:, None]
    projection = Projection(photo, offset - network.mean @ photo, WordVectors(words, term))
    return Trained(projection, np.concatenate(out_of_fold), network.head.numpy(), outcome.steps)
