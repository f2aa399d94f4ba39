"""Finding the photos that a table names."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ..workspace import Workspace


def photo_folders(workspace: Workspace, table: Path) -> list[Path]:
    """Where a table's photos may lie: beside it, or in the folder that the settings name."""
    configured = workspace.settings.data.photos
    return [table.parent, *([workspace.root / configured] if configured else [])]


def locate(names: pl.Series, folders: Sequence[Path]) -> pl.Series:
    """The path of each named file, or null. A name never reaches outside the folders."""
    roots = [folder.resolve() for folder in folders]

    def find(name: str) -> str | None:
        for root in roots:
            try:
                path = (root / name.strip().replace("\\", "/")).resolve()
                if path.is_relative_to(root) and path.is_file():
                    return str(path)
            except (OSError, ValueError):
                return None  # No file can have such a name.
        return None

    found = {name: find(name) for name in names.drop_nulls().unique()}
    return names.replace_strict(found, default=None, return_dtype=pl.String)
