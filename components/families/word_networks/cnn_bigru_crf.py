"""CNN-BiGRU-CRF: both networks' features are the emissions of a chain in which each word has a class."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ...errors import UnavailableError
from ...training.levels import LevelLesson
from ...training.text_networks import TokenVectors
from .layers import Convolution, Recurrent, WordEncoder, mean_of
from .settings import CnnBigruCrfSettings

MOST_CLASSES = 1000
"""The chain has a weight for each pair of classes, and uses them all at every word."""


class WordFeatures(WordEncoder):
    """With neither network, the word vectors themselves are the features."""

    def __init__(self, tokens: TokenVectors, settings: CnnBigruCrfSettings) -> None:
        super().__init__(tokens, settings.dropout)
        self.convolution = Convolution(self.size, settings.width) if settings.convolutions else None
        kind = settings.recurrent
        self.recurrent = None if kind == "none" else Recurrent(kind, self.size, settings.width)
        self.width = settings.width * (settings.convolutions + (kind != "none")) or self.size

    def word_features(self, marked: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        words, present, _ = self.unpack(marked)
        parts = [self.convolution(words)] if self.convolution else []
        parts += [self.recurrent(words, present)] if self.recurrent else []
        return torch.cat(parts or [words], dim=2), present

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        return mean_of(*self.word_features(vectors))


class ChainLesson(LevelLesson):
    """Raises the likelihood, among all taggings of a text, of the one that gives every word its label.

    A tagging that keeps to one class pays for no transition, and its emissions add up to that class's
    logit. So the likeliest of those taggings is what the head alone predicts.
    """

    encoder: WordFeatures

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        classes = len(self.head.bias)
        if classes > MOST_CLASSES:
            raise UnavailableError(
                f"Its CRF takes at most {MOST_CLASSES:,} classes, and there are {classes:,}. Set crf = false."
            )
        self.transitions = torch.nn.Parameter(torch.full((classes, classes), -3 - float(np.log(classes))))

    def loss(self, rows: NDArray[np.int64]) -> torch.Tensor:
        rows, head = self.syllabus[rows], self.head
        features, present = self.encoder.word_features(
            self.encoder.padded([self.tokens[row] for row in rows])
        )
        centred, words = (features - head.centre) * present, present.sum(dim=1, keepdim=True)
        shares = centred / centred.sum(dim=1, keepdim=True).norm(dim=2, keepdim=True).clamp(min=1e-6)
        kept = functional.dropout(torch.ones_like(shares[:, :1]), head.dropout, self.training)
        emissions = (functional.linear(head.SCALE * shares * kept, head.weight) + head.bias / words) * present
        transitions = self.transitions * (1 - torch.eye(len(head.bias)).to(emissions))
        likelihoods = emissions.sum(dim=1) - log_partition(emissions, transitions, present)[:, None]
        # Smoothed as the other classifiers' labels are.
        own = functional.nll_loss(likelihoods, torch.as_tensor(self.targets[rows], device=emissions.device))
        return 0.95 * own - 0.05 * likelihoods.mean()


def log_partition(emissions: torch.Tensor, transitions: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """The forward algorithm, with one matrix product for each word."""
    odds, (scores, *later) = transitions.exp(), emissions.unbind(dim=1)
    for emitted, there in zip(later, present.unbind(dim=1)[1:], strict=True):
        top = scores.detach().amax(dim=1, keepdim=True)
        scores = torch.where(there > 0, ((scores - top).exp() @ odds).log() + top + emitted, scores)
    return scores.logsumexp(dim=1)
