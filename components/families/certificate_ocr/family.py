"""The fitted model is a recogniser like the pretrained one. Reading needs no torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from ...features.pretrained import require
from ..base import Context, Dataset
from ..pretrained_ocr import PretrainedOcr, PretrainedOcrSettings
from .settings import CertificateOcrSettings

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


class CertificateOcr(PretrainedOcr):
    Settings = CertificateOcrSettings
    cost = 20

    @classmethod
    def search_space(cls, trial: BaseTrial) -> dict[str, Any]:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 1e-4, 2e-3, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.3),
        }

    @classmethod
    def fit(cls, dataset: Dataset, settings: PretrainedOcrSettings, context: Context) -> Self:
        require("torch", "lightning")
        from .training import fine_tune

        return cls(*fine_tune(dataset, CertificateOcrSettings.model_validate(dict(settings)), context))
