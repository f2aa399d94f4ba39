"""A stored model's `model.json`."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ..errors import IntegrityError
from .base import Provenance


class BaseCard(BaseModel):
    """What a family stores beside its arrays. A subclass that changes raises its `format`."""

    format: int = 1

    def save(self, folder: Path) -> None:
        (folder / "model.json").write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / "model.json").read_bytes())
        if stored["format"] > cls.model_fields["format"].default:
            raise IntegrityError(
                f"The model in {folder} has format {stored['format']}. Upgrade douane to use it."
            )
        return cls.model_validate(stored)


class ClassifierCard(BaseCard):
    classes: list[str]
    provenance: Provenance
