"""What a user may set."""

from typing import Literal

from pydantic import Field

from ..base import FamilySettings


class HftBertSettings(FamilySettings):
    encoder: str | None = None
    """A hub name or a folder. By default it suits the texts' script, the hardware and the time."""
    layers: int | None = Field(None, ge=1)
    """Keep only the encoder's first layers. By default, as many as there is time to train."""
    flat: bool = False
    """Learn the labels at once, without the levels above them."""
    max_tokens: int = Field(64, ge=4, le=512)
    epochs: float = Field(10, gt=0)
    """On the labels, at most."""
    upper_epochs: float = Field(0.5, gt=0)
    """On each level above the labels, at most."""
    batch_size: int | None = Field(None, ge=1)
    """By default 32 rows, or 64 from 20,000 training rows on."""
    learning_rate: float | None = Field(None, gt=0)
    """The encoder's peak rate. By default it falls with the encoder's width and depth."""
    dropout: float = Field(0.1, ge=0, lt=1)
    token_dropout: float = Field(0.1, ge=0, lt=1)
    warm_epochs: int = Field(4, ge=1)
    """How often a warm start shows each new row."""
    replay: float = Field(2, ge=0)
    """How many old rows a warm start shows for each new one."""
    int8: Literal["auto", "never"] = "auto"
    """With "auto", serve in int8 if that costs under half a point of validation accuracy."""
