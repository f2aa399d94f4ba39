"""Tests of whether a batch's labels contradict a model far more often than labels usually do."""

from dataclasses import dataclass

import polars as pl
from scipy.special import bdtrc

SIGNIFICANCE = 0.001
TOLERATED = {0.9: 0.15, 0.5: 0.6}
"""Of the rows with at least this confidence, the share that may be contradicted: far above the usual."""
SURE_OF_CLASS = 0.8
TOLERATED_MOVES = 0.1
TOLERATED_AMONG_CLEAREST = 0.4
"""Hard labels come near this without any fault, and a first batch has nothing else to be compared with."""
ENOUGH_TO_LEARN = 200

said, thought = pl.col("path").list.first(), pl.col("predicted_path").list.first()
disagrees = ~pl.col("agrees")


@dataclass(frozen=True)
class Suspicion:
    reason: str
    rows: pl.Expr


def suspect(scored: pl.DataFrame, judge: str) -> Suspicion | None:
    """`judge` names the model that scored the rows."""
    products = _products(scored)
    return _at_large(products, judge) or _between_classes(products, judge)


def _products(scored: pl.DataFrame) -> pl.DataFrame:
    """Variants of one product count once, and meaningless texts not at all."""
    return scored.unique(["group", "target"], keep="first").filter(pl.col("top_confidence") > 0)


def _at_large(products: pl.DataFrame, judge: str) -> Suspicion | None:
    for confidence, tolerated in TOLERATED.items():
        sure = products.filter(pl.col("confidence") >= confidence)
        contradicted = sure.filter(disagrees).height
        if _chance_of(contradicted, sure.height, tolerated) < SIGNIFICANCE:
            usual = sure.select(1 - pl.col("confidence").mean()).item()
            return Suspicion(
                f"Its labels contradict {judge} on {contradicted:,} of {sure.height:,} products that it is "
                f"sure of, where about {usual:.0%} is usual.",
                disagrees,
            )
    return None


def _between_classes(products: pl.DataFrame, judge: str) -> Suspicion | None:
    """Finds a top-level class that has moved into another, or two that have changed places."""
    sure = products.filter(pl.col("top_confidence") >= SURE_OF_CLASS)
    # With few classes, all the usual mistakes go to the same one.
    twice_usual = 2 * (1 - pl.col("top_confidence").mean())
    least = max(TOLERATED_MOVES, sure.select(twice_usual).item() or 0)
    # A hard class has more of them than the others.
    tolerated = dict(sure.group_by(thought).agg(twice_usual.clip(least)).iter_rows())
    sure = sure.select(thought=thought, said=said)
    sizes = dict(sure["thought"].value_counts().iter_rows())
    moved = sure.filter(pl.col("thought") != pl.col("said")).group_by("thought", "said").len()
    moves = {(source, target): count for source, target, count in moved.iter_rows()}

    def chance(source: str, target: str) -> float:
        one_way = moves[source, target], sizes[source]
        both_ways = one_way[0] + moves.get((target, source), 0), one_way[1] + sizes.get(target, 0)
        return min(_chance_of(count, size, tolerated[source]) for count, size in (one_way, both_ways))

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


def noise(scored: pl.DataFrame) -> Suspicion | None:
    """For out-of-fold guesses. A model that has learned from noise is never sure enough to object to it."""
    products = _products(scored)
    if products.height < ENOUGH_TO_LEARN or products.select(said.n_unique()).item() < 2:
        return None
    tops = products.select(thought=thought, said=said)
    guessed, given = (dict(column.value_counts(normalize=True).iter_rows()) for column in tops)
    by_chance = sum(share * given.get(name, 0) for name, share in guessed.items())
    if _chance_of(products.filter(thought == said).height, products.height, by_chance) >= SIGNIFICANCE:
        return Suspicion(
            "Its labels do not follow its texts, as if one column had been sorted alone.", disagrees
        )

    clearest = products.top_k(products.height // 10, by=["top_confidence", "group"])
    contradicted = clearest.filter(thought != said).height
    if _chance_of(contradicted, clearest.height, TOLERATED_AMONG_CLEAREST) < SIGNIFICANCE:
        count = f"{contradicted:,} of its {clearest.height:,} clearest products"
        return Suspicion(f"Even {count} are labelled unlike similar ones.", disagrees)
    return None


def _chance_of(at_least: int, trials: int, rate: float) -> float:
    return float(bdtrc(at_least - 1, trials, rate)) if at_least else 1
