"""WWV-gcForest: Word2Vec with an optimal window, and a ViT for photos, under a cascade of forests."""

from .family import WwvForest
from .settings import Settings

__all__ = ["Settings", "WwvForest"]
