"""Model families, found through the `douane.families` entry points."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from ..errors import InputError, nearest
from .base import RANKS, Context, Dataset, Family, FamilySettings, Provenance, Ranking, Transcripts

__all__ = [
    "RANKS",
    "Context",
    "Dataset",
    "Family",
    "FamilySettings",
    "Provenance",
    "Ranking",
    "Transcripts",
    "find_family",
]


@cache
def find_family(name: str) -> type[Family[Any]]:
    installed = entry_points(group="douane.families")
    if name not in installed.names:
        raise InputError(f"No model family is named {name!r}. {nearest(name, sorted(installed.names))}")
    family: type[Family[Any]] = installed[name].load()
    return family
