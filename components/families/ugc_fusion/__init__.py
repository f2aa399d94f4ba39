"""One vector for a product, from its attributes, reviews, photo and video."""

from .family import UgcFusion
from .settings import UgcFusionSettings

__all__ = ["UgcFusion", "UgcFusionSettings"]
