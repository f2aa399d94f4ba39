"""Checkpoints as safetensors files. Lightning's own are pickles."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel
from safetensors import safe_open
from safetensors.torch import save_file

from ..files import replacing
from .schedule import Schedule

FORMAT = "1"


class Progress(BaseModel):
    """All that a stage knows besides its tensors."""

    recipe: str
    """A hash of what is being trained, so that no other stage resumes from here."""
    schedule: Schedule
    curve: list[tuple[int, dict[str, float]]] = []
    best_score: float | None = None
    checks_since_best: int = 0
    finished: bool = False


class Checkpoint(NamedTuple):
    progress: Progress
    weights: dict[str, torch.Tensor]
    best_weights: dict[str, torch.Tensor]
    optimizer: dict[int, dict[str, Any]]

    def write(self, path: Path) -> None:
        tensors = {f"weights/{name}": tensor for name, tensor in self.weights.items()}
        tensors |= {f"best/{name}": tensor for name, tensor in self.best_weights.items()}
        for index, moments in self.optimizer.items():
            tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
        # Copies, because safetensors refuses tied weights.
        copies = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        with replacing(path) as draft:
            save_file(copies, draft, {"format": FORMAT, "progress": self.progress.model_dump_json()})

    @classmethod
    def read(cls, path: Path, recipe: str) -> "Checkpoint | None":
        """The checkpoint of this recipe, if there is one."""
        if not path.exists():
            return None
        with safe_open(path, "pt") as file:
            if file.metadata()["format"] != FORMAT:
                return None
            checkpoint = cls(Progress.model_validate_json(file.metadata()["progress"]), {}, {}, {})
            if checkpoint.progress.recipe != recipe:
                return None
            for key in file.keys():  # noqa: SIM118 (it is no dict)
                kind, name = key.split("/", 1)
                if kind == "optimizer":
                    index, name = name.split("/")
                    checkpoint.optimizer.setdefault(int(index), {})[name] = file.get_tensor(key)
                else:
                    into = checkpoint.weights if kind == "weights" else checkpoint.best_weights
                    into[name] = file.get_tensor(key)
        return checkpoint
