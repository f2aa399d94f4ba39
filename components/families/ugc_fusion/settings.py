"""What a user may set."""

from typing import Literal

from pydantic import Field

from ..base import FamilySettings

Source = Literal["text", "reviews", "image", "video"]


class UgcFusionSettings(FamilySettings):
    sources: list[Source] = Field(["text", "reviews", "image", "video"], min_length=1)
    """Of these, it uses all that the training rows have."""
    vectors: str | None = None
    """Word vectors, as for `g-caps`."""
    vision: str = "timm/mobilenetv2_100.ra_in1k"
    train_vision: bool = False
    frames: str | None = None
    """A folder with the subfolders local, global, redundant and distorted, each with frames as photos."""
    local_frames: int = Field(3, ge=1)
    global_frames: int = Field(2, ge=1)
    topics: int = Field(5, ge=1, le=100)
    topic_words: int = Field(60, ge=1)
    """Of a product's reviews, for each topic and sentiment."""
    width: int = Field(256, ge=2)
    """Of each source's features."""
    pearson: float = Field(1, ge=0)
    """The weight of the absolute correlation between the features of reviews and attributes."""
    epochs: float = Field(20, gt=0)
    learning_rate: float = Field(2e-3, gt=0)
    dropout: float = Field(0.3, ge=0, lt=1)
