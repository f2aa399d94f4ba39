"""HMLKD: a pretrained recogniser, fine-tuned for each kind of field by mutual distillation."""

from .family import CertificateOcr
from .settings import CertificateOcrSettings

__all__ = ["CertificateOcr", "CertificateOcrSettings"]
