"""G-Caps: a GRU reads the whole text, and capsules gather its states."""

import torch

from ...training.text_networks import TokenVectors
from .layers import CAPSULE_SIZE, Capsules, Convolution, Recurrent, WordEncoder, max_of
from .settings import CapsuleSettings


class RecurrentCapsules(WordEncoder):
    """Without the GRU, a convolution takes its place. Without capsules, max pooling takes theirs."""

    def __init__(self, tokens: TokenVectors, settings: CapsuleSettings) -> None:
        super().__init__(tokens, settings.dropout)
        self.settings, self.width = settings, settings.capsules * CAPSULE_SIZE or settings.width
        if settings.recurrent == "none":
            self.convolution = Convolution(self.size, settings.width)
        else:
            self.recurrent = Recurrent(settings.recurrent, self.size, settings.width)
        if settings.capsules:
            self.capsules = Capsules(settings.width, settings.capsules, settings.routing_rounds)

    def encode_vectors(self, vectors: torch.Tensor) -> torch.Tensor:
        words, present, _ = self.unpack(vectors)
        states = (
            self.convolution(words) if self.settings.recurrent == "none" else self.recurrent(words, present)
        )
        return (
            self.capsules(states, present).flatten(1) if self.settings.capsules else max_of(states, present)
        )
