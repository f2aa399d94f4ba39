"""The settings of `wwv-forest`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..base import FamilySettings

SMALLEST_WINDOW, LARGEST_WINDOW = 5, 1000


class Settings(FamilySettings):
    stop_words: str | None = None
    """A UTF-8 file with one word a line, which adds to the built-in list."""
    synonyms: str | None = None
    """A UTF-8 file with one set of synonyms a line. Without it, they come from the word vectors."""
    balance: bool = True
    most_rows: int = Field(300, ge=1)
    """Balancing samples a larger class down to this."""
    least_rows: int = Field(100, ge=1)
    """Balancing augments a smaller class towards this."""

    join_by_label: bool = True
    """Whether Word2Vec reads all the texts of a label as one."""
    window: int | None = Field(None, ge=1, le=LARGEST_WINDOW)
    """Word2Vec's window. Left out, it is searched for."""
    window_trials: int = Field(6, ge=1)
    vector_size: int = Field(100, ge=2)
    epochs: int = Field(3, ge=1)
    """Of Word2Vec. A small corpus gets more."""

    vision: str = "google/vit-base-patch32-224-in21k"
    """The hub name or folder of the network that reads photos: a ViT or a ResNet."""
    projection_size: int = Field(128, ge=2)
    projection_epochs: float = Field(20, gt=0)

    engine: Literal["douane", "deep-forest"] = "douane"
    scanning: bool = False
    grains: tuple[Annotated[float, Field(ge=0.1, lt=1)], ...] = (0.5,)
    """The sizes of the scanning windows, as shares of the features."""
    scanning_trees: int = Field(12, ge=1)
    trees: int = Field(60, ge=1)
    """In each forest, rounded up to a multiple of three."""
    forest_pairs: int = Field(1, ge=1)
    """Each layer has this many random forests, and as many completely random ones."""
    min_split: int = Field(10, ge=2)
    """A node with fewer rows is a leaf."""
    min_layers: int = Field(1, ge=1)
    max_layers: int = Field(5, ge=1)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for low, high in (("least_rows", "most_rows"), ("min_layers", "max_layers")):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(f"{low} is above {high}. Lower the first, or raise the second")
        return self
