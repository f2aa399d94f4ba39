"""The other families' models, combined."""

from .family import Ensemble, EnsembleSettings

__all__ = ["Ensemble", "EnsembleSettings"]
