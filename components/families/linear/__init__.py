"""A sparse softmax over word and character n-grams: the fast family."""

from .family import Linear, LinearSettings

__all__ = ["Linear", "LinearSettings"]
