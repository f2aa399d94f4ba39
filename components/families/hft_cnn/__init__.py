"""HFT-CNN, and the Flat-CNN and Hier-CNN that it is measured against."""

from .family import HftCnn, HftCnnSettings

__all__ = ["HftCnn", "HftCnnSettings"]
