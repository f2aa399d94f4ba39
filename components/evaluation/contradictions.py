"""Tests of whether a batch's labels contradict a model far more often than labels usually do."""

from dataclasses import dataclass

import polars as pl
from scipy.special import bdtrc

SIGNIFICANCE = 0.001
TOLERATED = {0.9: 0.15, 0.5: 0.6}
"""Of the rows with at least this confidence, the share that may be contradicted: far above the usual."""
SURE_OF_CLASS = 0.8
TOLERATED_MOVES = 0.1
ENOUGH_TO_LEARN = 200

said, thought = pl.col("path").list.first(), pl.col("predicted_path").list.first()
disagrees = ~pl.col("predicted_path").list.contains(pl.col("target"))


@dataclass(frozen=True)
class Suspicion:
    reason: str
    rows: pl.Expr


def suspect(scored: pl.DataFrame, judge: str) -> Suspicion | None:
    """`judge` names the model that scored the rows. Variants of one product count once."""
    products = scored.unique(["group", "target"], keep="first").filter(pl.col("top_confidence") > 0)
    return _at_large(products, judge) or _between_classes(products, judge)


def _at_large(products: pl.DataFrame, judge: str) -> Suspicion | None:
    for confidence, tolerated in TOLERATED.items():
        sure = products.filter(pl.col("confidence") >= confidence)
        contradicted = sure.filter(disagrees).height
        if contradicted and bdtrc(contradicted - 1, sure.height, tolerated) < SIGNIFICANCE:
            usual = sure.select(1 - pl.col("confidence").mean()).item()
            return Suspicion(
                f"Its labels contradict {judge} on {contradicted:,} of {sure.height:,} products that it is "
                f"sure of, where about {usual:.0%} is usual.",
                disagrees,
            )
    return None


def _between_classes(products: pl.DataFrame, judge: str) -> Suspicion | None:
    """Finds a top-level class that has moved into another, or two that have changed places."""
    sure = products.filter(pl.col("top_confidence") >= SURE_OF_CLASS).select(thought=thought, said=said)
    sizes = dict(sure["thought"].value_counts().iter_rows())
    moved = sure.filter(pl.col("thought") != pl.col("said")).group_by("thought", "said").len()
    moves = {(source, target): count for source, target, count in moved.iter_rows()}

    def chance(source: str, target: str) -> float:
        one_way = moves[source, target], sizes[source]
        both_ways = one_way[0] + moves.get((target, source), 0), one_way[1] + sizes.get(target, 0)
        return min(float(bdtrc(count - 1, size, TOLERATED_MOVES)) for count, size in (one_way, both_ways))

    odd = sorted((p, *pair) for pair in moves if (p := chance(*pair)) < 10 * SIGNIFICANCE / len(sizes))
    if not odd:
        return None
    _, source, target = odd[0]
    involved = list({name for _, *pair in odd for name in pair})
    return Suspicion(
        f"Of {sizes[source]:,} products that {judge} is sure are in class {source}, it puts "
        f"{moves[source, target]:,} in class {target}.",
        said.is_in(involved) & (said != thought),
    )


def unlearnable(scored: pl.DataFrame) -> Suspicion | None:
    """Out-of-fold guesses that are no better than chance: a model of noise is never sure enough to object."""
    products = scored.unique(["group", "target"], keep="first").select(thought=thought, said=said)
    if products.height < ENOUGH_TO_LEARN or products["said"].n_unique() < 2:
        return None
    shares = [dict(column.value_counts(normalize=True).iter_rows()) for column in products]
    by_chance = sum(share * shares[1].get(name, 0) for name, share in shares[0].items())
    right = products.filter(pl.col("thought") == pl.col("said")).height
    if right and bdtrc(right - 1, products.height, by_chance) < SIGNIFICANCE:
        return None
    return Suspicion(
        "Its labels have nothing to do with its texts, as if a column had been sorted alone.", disagrees
    )
