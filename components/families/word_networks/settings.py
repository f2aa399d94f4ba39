"""What a user may set."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ..base import FamilySettings

Recurrence = Literal["bigru", "gru", "bilstm", "lstm", "none"]


class WordSettings(FamilySettings):
    vectors: str | None = None
    """A GloVe or word2vec file, an encoder's hub name or folder, or "texts" to learn them from the rows.
    By default a MiniLM's, or where that cannot be had, "texts"."""
    max_words: int = Field(60, ge=1, le=500)
    width: int = Field(128, ge=2, multiple_of=2)
    """Of a word's state."""
    epochs: float = Field(8, gt=0)
    batch_size: int = Field(64, ge=1)
    learning_rate: float = Field(2e-3, gt=0)
    dropout: float = Field(0.2, ge=0, lt=1)


class CapsuleSettings(WordSettings):
    recurrent: Recurrence = "bigru"
    capsules: int = Field(10, ge=0)
    routing_rounds: int = Field(3, ge=1, le=10)


class CapsuleBigruSettings(CapsuleSettings):
    max_words: int = Field(25, ge=1, le=200)
    """Of each side."""
    epochs: float = Field(4, gt=0)
    siamese: bool = True
    """Whether one network reads both sides."""
    attention: bool = True
    function_word_weight: float = Field(0.5, ge=0, le=1)
    """What an article, conjunction, pronoun or interjection gives the capsules, where other words give 1."""
    similarity: Literal["best", "flat"] = "best"
    """Read each word's best match from the global matrix, or the whole matrix as the paper does."""

    @model_validator(mode="after")
    def _reads_somehow(self) -> Self:
        if self.recurrent == "none" and not self.capsules:
            raise ValueError("With no recurrent layer, it needs some capsules.")
        return self


class CnnBigruCrfSettings(WordSettings):
    convolutions: bool = True
    recurrent: Recurrence = "bigru"
    crf: bool = True


class TextSgnSettings(WordSettings):
    parser: str = "en_core_web_sm"
    """A spaCy pipeline: an installed package or a folder."""
    blocks: int = Field(2, ge=0, le=8)
    edges: Literal["updated", "fixed", "unlabelled"] = "updated"
