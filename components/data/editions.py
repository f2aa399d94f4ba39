"""Carrying codes from one edition of a tariff into the next.

A code that was split becomes an open label, such as `030456|030457|030459`: one of these, and only a person
can say which. A code that has no successor becomes `|030459`. Models learn open labels as classes, and so
go on recognising such goods, but never accept them.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from ..audit.records import Edition
from ..errors import IntegrityError
from .taxonomy import Taxonomy

EITHER = "|"
IS_OPEN = pl.col("target").str.contains(EITHER, literal=True)
FORMAT = 1


def in_effect(editions: Sequence[Edition]) -> list[Edition]:
    now = datetime.now(UTC)
    return [edition for edition in editions if edition.starts <= now]


def candidates(label: str) -> list[str]:
    return [code for code in label.split(EITHER) if code]


def carry(label: str, editions: Sequence[Edition]) -> str:
    for edition in editions:
        successors = {new for old in label.split(EITHER) for new in edition.successors.get(old, [old])}
        label = EITHER.join(sorted(successors))
    return label


def carried(labels: pl.Series, editions: Sequence[Edition]) -> pl.Series:
    changed = {old: new for old in labels.drop_nulls().unique() if (new := carry(old, editions)) != old}
    return labels.replace(changed) if changed else labels


def carried_into(edition: Edition, rows: pl.DataFrame, is_old: pl.Expr | bool = False) -> pl.DataFrame:
    """The rows with each old `target` carried over. An expired code is old whenever it is delivered."""
    is_old = pl.col("target").is_in(_expired(edition)) | is_old
    new = pl.lit(carried(rows["target"], [edition]))
    return rows.with_columns(target=pl.when(is_old).then(new).otherwise("target"))


def _expired(edition: Edition) -> list[str]:
    living = {
        code for successors in edition.successors.values() if "" not in successors for code in successors
    }
    return [code for code in edition.successors if code not in living]


def tariff_file(root: Path, digest: str) -> Path:
    return root / "taxonomies" / f"edition-{digest[:12]}.json"


def tariff_of(root: Path, edition: Edition) -> Taxonomy:
    file = tariff_file(root, edition.tariff)
    try:
        taxonomy = Taxonomy(json.loads(file.read_bytes())["descriptions"])
    except (OSError, ValueError, KeyError):
        taxonomy = None
    if taxonomy is None or taxonomy.digest != edition.tariff:
        raise IntegrityError(f"{file} is missing or has been changed. Restore it from git or from a backup.")
    return taxonomy
