"""Typed rows as one model's examples."""

import polars as pl

from ..settings import ModelSettings
from ..tasks import TASKS
from .editions import IS_OPEN
from .labels import SEPARATOR, code_path, column_path
from .readings import label_roles
from .taxonomy import Taxonomy

HASHES = {"image": "photo", "video": "clip"}
"""For each kind of file, the column that holds its SHA-256."""


def model_rows(typed: pl.DataFrame, model: ModelSettings) -> pl.DataFrame:
    """Typed rows as one model sees them: `text`, `photo`, and `target`, the label as it was given.

    If the model takes them, also `clip`, which stands for a video as `photo` does, and `remarks`, the cell
    with its reviews.
    """
    texts = [pl.col(f"text:{name}") for name in model.text]
    levels = [pl.col(role) for role in label_roles(model)]
    return typed.select(
        "row",
        "id",
        "date",
        "cancelled",
        "client",
        *([pl.col(f"video:{model.video}").alias("clip")] if model.video else []),
        *([pl.col(f"reviews:{model.reviews}").alias("remarks")] if model.reviews else []),
        text=TASKS[model.task].text(texts),
        photo=pl.col(f"image:{model.image}") if model.image else pl.lit(None, pl.String),
        target=levels[0].str.head(model.digits) if model.taxonomy else column_path(levels).list.last(),
    )


def labelled(
    rows: pl.DataFrame, model: ModelSettings, taxonomy: Taxonomy | None, outside_too: bool = False
) -> pl.DataFrame:
    """The rows that can teach, with the `path` and `label` that a dataset has.

    Codes outside the nomenclature are dropped, unless `outside_too` keeps them to be counted as misses.
    """
    task = TASKS[model.task]
    shown = [pl.col(name).is_not_null() for name in ("photo", "clip") if name in rows]
    shown += [pl.col("reviews").list.len() > 0] if model.reviews else []
    rows = rows.drop_nulls("target").filter(
        pl.any_horizontal(shown) | (task.has_classes & (pl.col("text") != ""))
    )
    if not task.has_classes:
        return rows.with_columns(path=pl.concat_list("text", "target"), label="target")
    targets = rows.select("target").unique()
    if taxonomy:
        targets = targets.filter(taxonomy.knows(targets["target"]) | outside_too | IS_OPEN)
        targets = targets.with_columns(path=code_path(pl.col("target")))
        leaf = (
            taxonomy.is_leaf(targets["target"], model.digits) | ~taxonomy.knows(targets["target"]) | IS_OPEN
        )
    else:
        paths = [_nodes(target, len(model.label)) for target in targets["target"]]
        targets = targets.with_columns(path=pl.Series(paths, dtype=pl.List(pl.String)))
        leaf = ~pl.col("target").is_in([node for path in paths for node in path[:-1]])
    return rows.join(
        targets.with_columns(label=pl.when(leaf).then("target")), on="target", maintain_order="left"
    )


def _nodes(target: str, levels: int) -> list[str]:
    names = target.split(SEPARATOR, levels - 1)
    return [SEPARATOR.join(names[: depth + 1]) for depth in range(len(names))]
