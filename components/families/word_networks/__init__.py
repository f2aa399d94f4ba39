"""The four networks of the Capsule-BiGRU paper, which share their word vectors and layers."""

from .families import CapsuleBigru, CnnBigruCrf, GCaps, TextSgn

__all__ = ["CapsuleBigru", "CnnBigruCrf", "GCaps", "TextSgn"]
