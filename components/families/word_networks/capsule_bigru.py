"""Capsule-BiGRU: mutual attention, local and global features, and the similarity matrices between them."""

import torch
from torch.nn import functional

from ...training.text_networks import TokenVectors
from .layers import CAPSULE_SIZE, Capsules, Convolution, Recurrent, WordEncoder, mean_of, places_of
from .settings import CapsuleBigruSettings

KERNELS = torch.linspace(0.1, 1, 7)
"""The cosines around which the best matches are counted."""
ASPECTS = 8
"""Learned weightings of the words, each with its own count."""


class Side(torch.nn.Module):
    """Reads one text into a local and a global feature matrix. A baseline has only one of them."""

    def __init__(self, size: int, settings: CapsuleBigruSettings) -> None:
        super().__init__()
        self.function_word_weight = settings.function_word_weight
        if settings.capsules:
            self.convolution = Convolution(size, settings.width)
            self.capsules = Capsules(settings.width, settings.capsules, settings.routing_rounds)
        if settings.recurrent != "none":
            self.recurrent = Recurrent(settings.recurrent, size, settings.width)

    def local_features(self, words: torch.Tensor, present: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        weights = present - (1 - self.function_word_weight) * noise
        capsules: torch.Tensor = self.capsules(self.convolution(words), weights)
        return capsules


class Matcher(WordEncoder):
    def __init__(self, tokens: TokenVectors, settings: CapsuleBigruSettings) -> None:
        super().__init__(tokens, settings.dropout)
        self.settings = settings
        self.left = Side(self.size, settings)
        self.right = self.left if settings.siamese else Side(self.size, settings)
        self.aspects = torch.nn.Linear(settings.width, ASPECTS)
        self.width = settings.capsules**2 + settings.capsules * CAPSULE_SIZE
        if settings.recurrent != "none":
            summary = 2 * (ASPECTS * len(KERNELS) + settings.width)
            self.width += settings.max_words**2 if settings.similarity == "flat" else summary

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        settings = self.settings
        (left, in_left, left_noise), (right, in_right, right_noise) = (
            self.unpack(vectors[:, side::2]) for side in (0, 1)
        )
        if settings.attention:
            cosines = _cosines(left, right)
            left = left * _attention(cosines, in_left, in_right)
            right = right * _attention(cosines.transpose(1, 2), in_right, in_left)
        features = []
        if settings.capsules:
            one = self.left.local_features(left, in_left, left_noise)
            other = self.right.local_features(right, in_right, right_noise)
            features += [(one @ other.transpose(1, 2)).flatten(1), (one - other).abs().flatten(1)]
        if settings.recurrent != "none":
            one, other = self.left.recurrent(left, in_left), self.right.recurrent(right, in_right)
            cosines = _cosines(one, other)
            if settings.similarity == "flat":
                slots = (places_of(in_left) == torch.arange(settings.max_words).to(cosines)).to(cosines)
                features.append(((slots * in_left).transpose(1, 2) @ cosines @ (slots * in_right)).flatten(1))
            else:
                there = self._best_matches(one, cosines, in_left, in_right)
                back = self._best_matches(other, cosines.transpose(1, 2), in_right, in_left)
                features += [there + back, (there - back).abs()]
        return torch.cat(features, dim=1)

    def _best_matches(
        self, states: torch.Tensor, cosines: torch.Tensor, own: torch.Tensor, other: torch.Tensor
    ) -> torch.Tensor:
        """How well one side's words are matched, and what those without a match are like."""
        best = (cosines - 2 * (1 - other).transpose(1, 2)).amax(dim=2, keepdim=True)
        near = torch.exp(-(((best - KERNELS.to(best)) / 0.15) ** 2))
        counts = (self.aspects(states).sigmoid() * own).transpose(1, 2) @ near
        return torch.cat([counts.log1p().flatten(1), 4 * mean_of(states * (1 - best), own)], dim=1)


def _cosines(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return functional.normalize(left, dim=2, eps=1e-3) @ functional.normalize(
        right, dim=2, eps=1e-3
    ).transpose(1, 2)


def _attention(cosines: torch.Tensor, own: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """A softmax over each word's summed cosines, scaled so that the mean weight is 1."""
    return (cosines @ other - 1e4 * (1 - own)).softmax(dim=1) * own.sum(dim=1, keepdim=True)
