"""A model's answers in the codes of today's tariff."""

from collections.abc import Sequence

import polars as pl

from ..audit.records import Edition
from ..data.editions import EITHER, candidates, carried
from ..data.labels import code_path
from .settled import GUESSES

is_open = pl.col("predicted").str.contains(EITHER, literal=True)


def renumbered(answers: pl.DataFrame, editions: Sequence[Edition]) -> pl.DataFrame:
    """`editions` are those that took effect after the model's own. An open label is never accepted."""
    new = pl.DataFrame([carried(answers[name], editions) for name in GUESSES])
    stays = (new["predicted"] == answers["predicted"]) & ~is_open
    answers = answers.with_columns(new).with_columns(
        status=pl.when(is_open).then(pl.lit("review")).otherwise("status"),
        sure_of=pl.when(stays).then("sure_of"),
    )
    if "predicted_path" not in answers:
        return answers
    return answers.with_columns(
        predicted_path=code_path(pl.col("predicted")),
        top_confidence=pl.when(is_open).then(0).otherwise("top_confidence"),
    )


def with_candidates(answers: pl.DataFrame, editions: Sequence[Edition]) -> pl.DataFrame:
    """Spell each open label out as codes. Those that the model itself thought of come first."""
    guesses = answers.select(*GUESSES, "candidates")
    spelled = []
    for row in guesses.unique().iter_rows():
        best, *others, conflict = row
        labels = carried(pl.Series(conflict.split(" | ")), editions) if conflict else [best]
        options = list(dict.fromkeys(code for label in labels for code in candidates(label)))
        options.sort(key=lambda code: code not in others)
        ranked = dict.fromkeys([*options, *(code for label in others if label for code in candidates(label))])
        listed = " | ".join(options) if len(options) > 1 else None
        spelled.append((*row, *[*ranked, None, None][: len(GUESSES)], listed, len(candidates(best))))
    names = [*guesses.columns, *(f"new {name}" for name in guesses.columns)]
    table = pl.DataFrame(spelled, {**dict.fromkeys(names, pl.String), "ways": pl.Int64}, orient="row")
    found = guesses.join(table, on=guesses.columns, how="left", nulls_equal=True, maintain_order="left")
    return answers.with_columns(
        *(found[f"new {name}"].alias(name) for name in guesses.columns),
        confidence=(pl.col("confidence") / found["ways"]).round(4),
    )
