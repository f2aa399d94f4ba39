"""Where each label came from, and so what it may be used for.

| `origin` | The label | Trains | Calibrates and scores |
| --- | --- | --- | --- |
| filed | was given before any answer was seen | yes | yes |
| confirmed | was checked by a person | yes | yes |
| overruled | differs from the answer that was seen | yes | no: these are only the model's mistakes |
| echo | repeats that answer | no | no |
"""

from collections.abc import Sequence

import polars as pl

from ..audit.history import History
from ..audit.records import Edition
from .editions import EITHER, IS_OPEN, carried, carried_into

FILED, CONFIRMED, OVERRULED, ECHO = "filed", "confirmed", "overruled", "echo"
ORIGINS = pl.Enum([FILED, CONFIRMED, OVERRULED, ECHO])

origin, arrival = pl.col("origin"), pl.col("batch").to_physical().cast(pl.Int64)
can_score = origin.is_in([FILED, CONFIRMED])


def judged(rows: pl.DataFrame, history: History, editions: Sequence[Edition]) -> pl.DataFrame:
    """Rows with their `target` in the last of the editions, their `origin`, and whether it `echoes`."""
    rows = rows.with_columns(echoes=pl.col("answered").list.contains(pl.col("target")))
    for edition in editions:
        rows = carried_into(edition, rows, _predates(edition, history))
    if editions:
        # An export may renumber its old rows, and an echo is then still an echo.
        answers = rows["answered"].explode().drop_nulls().unique()
        renumbered = pl.col("answered").list.eval(pl.element().replace(answers, carried(answers, editions)))
        rows = rows.with_columns(echoes=pl.col("echoes") | renumbered.list.contains(pl.col("target")))
    checked, echoes = pl.col("checked"), pl.col("echoes")
    return rows.with_columns(
        # In a review workbook, a change needs no tick.
        origin=pl.when(checked | (checked.is_not_null() & ~echoes))
        .then(pl.lit(CONFIRMED, ORIGINS))
        .when(echoes | checked.is_not_null())
        .then(pl.lit(ECHO, ORIGINS))
        .when(echoes.is_not_null())
        .then(pl.lit(OVERRULED, ORIGINS))
        .otherwise(pl.lit(FILED, ORIGINS))
    )


def _predates(edition: Edition, history: History) -> pl.Expr:
    """A row goes by its date. One without, and any row that a person has checked, by its delivery."""
    early = [
        batch
        for batch in history.batches
        if (entry := history.arrivals[batch]).number <= edition.as_of or entry.at < edition.starts
    ]
    dated = pl.when(pl.col("checked").is_null()).then(pl.col("date") < edition.starts.replace(tzinfo=None))
    return pl.coalesce(dated, pl.col("batch").is_in(early))


def touched(rows: pl.DataFrame) -> pl.DataFrame:
    """Without the rows of a review workbook that nobody has ticked or changed."""
    return rows.filter(pl.col("checked").is_null() | (origin != ECHO))


def standing(rows: pl.DataFrame) -> pl.DataFrame:
    """Without what must not replace a label: an echo, or anything delivered before a person's check.

    So the next cumulative export, which still has the wrong code, does not undo a correction.
    """
    rows = touched(rows)
    checks = rows.filter(origin == CONFIRMED).group_by("key").agg(last_check=arrival.max())
    if checks.is_empty():
        return rows
    is_news = (origin != ECHO) & (pl.col("first") > pl.col("last_check"))
    kept = pl.col("last_check").is_null() | pl.col("cancelled") | (origin == CONFIRMED) | is_news
    return rows.join(checks, on="key", how="left", maintain_order="left").filter(kept).drop("last_check")


def corrections(rows: pl.DataFrame) -> pl.DataFrame:
    """Of revisions in order, each id's last, if a person confirmed or amended it, as first delivered."""
    changed = rows.group_by("key").agg(
        chosen=(pl.col("revision").n_unique() > 1) | (origin == CONFIRMED).any()
    )
    rows = rows.join(changed.filter("chosen"), on="key", how="semi", maintain_order="left")
    changes = rows.filter(pl.col("revision").ne_missing(pl.col("revision").shift()).over("key"))
    amended = (pl.col("target").n_unique().over("key", "text") > 1) & (origin != ECHO)
    changes = changes.filter(pl.col("target").is_not_null() | pl.col("cancelled"))
    # The export may catch up with a check, and must not unsettle it by agreeing.
    confirmed = (origin == CONFIRMED).any().over("key", "text", "target")
    latest = changes.with_columns(settled=amended | confirmed).unique("key", keep="last", maintain_order=True)
    return latest.filter("settled", ~pl.col("cancelled")).drop("settled")


def without_resolved(rows: pl.DataFrame) -> pl.DataFrame:
    """Without the open labels of goods that have since been given a code of the new edition."""
    decided = rows.filter(~IS_OPEN, origin != ECHO).group_by("text").agg(decided="target")
    resolved = pl.col("target").str.split(EITHER).list.set_intersection("decided").list.len() > 0
    rows = rows.join(decided, on="text", how="left", maintain_order="left")
    return rows.filter(~(IS_OPEN & resolved & (pl.col("text") != "")).fill_null(False)).drop("decided")
