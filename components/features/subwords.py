"""Texts as the tokens of a pretrained encoder."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from .pretrained import require
from .token_models import Tokens

if TYPE_CHECKING:
    from tokenizers import Tokenizer

CHARACTERS_PER_TOKEN = 40
"""A generous bound, which spares the tokenizer the rest of a very long text."""


@dataclass(frozen=True)
class Splitter:
    tokenizer: Tokenizer

    def __call__(self, texts: list[str]) -> list[Tokens]:
        longest = CHARACTERS_PER_TOKEN * (self.tokenizer.truncation or {})["max_length"]
        encodings = self.tokenizer.encode_batch_fast([text[:longest] for text in texts])
        return [np.array(encoding.ids or [0], np.int64) for encoding in encodings]

    def save(self, folder: Path) -> None:
        (folder / "tokenizer.json").write_text(self.tokenizer.to_str(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        require("tokenizers")
        from tokenizers import Tokenizer

        return cls(Tokenizer.from_file(str(folder / "tokenizer.json")))
