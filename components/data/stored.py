"""Reading the typed rows of accepted batches, once their hashes are checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from ..audit.records import Batch
from ..files import check_folder
from ..workspace import Workspace
from .readings import TYPED


def scan_batches(workspace: Workspace, batches: Sequence[Batch], further: Mapping[str, Any]) -> pl.LazyFrame:
    """The typed rows of many batches at once, each with its `batch`. A column that one lacks is empty."""
    folders = [check_folder(workspace.reading_folder(batch), batch.reading_sha256) for batch in batches]
    files, names = [str(folder / "rows.parquet") for folder in folders], [batch.batch for batch in batches]
    rows = pl.scan_parquet(
        files,
        glob=False,
        schema={**TYPED, **further},
        extra_columns="ignore",
        missing_columns="insert",
        include_file_paths="batch",
    )
    return rows.with_columns(pl.col("batch").replace_strict(files, names, return_dtype=pl.Enum(names)))


def typed_rows(workspace: Workspace, batch: Batch) -> pl.DataFrame:
    folder = check_folder(workspace.reading_folder(batch), batch.reading_sha256)
    return pl.read_parquet(folder / "rows.parquet", glob=False)
