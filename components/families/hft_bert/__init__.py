"""HFT-BERT: a pretrained encoder, fine-tuned down the label tree."""

from .family import HftBert
from .settings import HftBertSettings

__all__ = ["HftBert", "HftBertSettings"]
