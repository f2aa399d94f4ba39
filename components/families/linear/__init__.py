"""A sparse softmax over word and character n-grams: the fast family."""

from .family import Linear
from .settings import LinearSettings

__all__ = ["Linear", "LinearSettings"]
