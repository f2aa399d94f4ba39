"""A pretrained transformer, fine-tuned to read both sides of a pair at once."""

from .family import CrossEncoder, CrossEncoderSettings

__all__ = ["CrossEncoder", "CrossEncoderSettings"]
