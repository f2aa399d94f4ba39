"""What a user may set."""

from typing import Literal

from pydantic import Field

from ..pretrained_ocr import PretrainedOcrSettings


class CertificateOcrSettings(PretrainedOcrSettings):
    network: Literal["svtr", "crnn"] = "svtr"
    """What follows the backbone: the pretrained SVTR, or a new BiLSTM as a plain baseline."""
    distillation: bool = True
    guided: bool = True
    """Whether an attention head guides the training."""
    minimal_dictionary: bool | Literal["auto"] = "auto"
    """Keep only the characters that were trained on. With "auto", where validation shows that it helps."""
    rendered_rows: int = Field(500, ge=0)
    """For each kind of field."""
    most_rows: int = Field(30_000, ge=1)
    """Labelled rows beyond these are left out: each takes about 40 kB of memory."""
    epochs: float = Field(6, gt=0)
    learning_rate: float = Field(5e-4, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)
    """Of the backbone's features."""
