"""How often the gate errs, beside "promote if the metric is higher", on simulated models.

python -m benchmarks.gate
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from douane.components.evaluation.gate import Conditions, best_rival, decide
from douane.components.settings import GateSettings

DUELS, CHAINS, CHAIN_LENGTH = 2000, 400, 50
CONDITIONS = Conditions(settings=GateSettings(), rows_per_second=1e5, megabytes=10)
Rule = Callable[[pl.DataFrame], str]


class World:
    """A holdout of easy rows, hopeless rows, and a fifth that each model gets right by its own luck.

    Two models so differ on a tenth of the rows. Classes are 40, and as skewed as tariff chapters.
    """

    def __init__(self, rows: int, draw: np.random.Generator) -> None:
        self.draw = draw
        self.kind = draw.choice([1.0, 0.0, 0.5], rows, p=[0.7, 0.1, 0.2])
        shares = 1 / np.arange(1, 41)
        top = draw.choice(40, rows, p=shares / shares.sum()).astype(str)
        self.rows = pl.DataFrame(
            {"group": np.arange(rows, dtype=np.uint64), "top": top, "new": draw.random(rows) < 0.1}
        )

    def model(self, points: float = 0) -> np.ndarray:
        """Which rows a model gets right, if its true accuracy is this many points above 80%."""
        lucky = 0.5 + points / 20
        easy = 1 + min(lucky, 0) * 2 / 7  # Once luck is used up, the easy rows bear the loss.
        chance = np.select([self.kind == 0.5, self.kind == 1], [lucky, easy])
        return self.draw.random(len(chance)) < chance


def gate(outcomes: pl.DataFrame) -> str:
    verdict = decide(outcomes, CONDITIONS)
    return "harm" if verdict.decision == "held" and len(verdict.comparisons) > 2 else verdict.decision


def higher_metric(outcomes: pl.DataFrame) -> str:
    return "promoted" if outcomes["challenger"].sum() > outcomes["champion"].sum() else "rejected"


def duels(rule: Rule, rows: int, points: float) -> np.ndarray:
    draw = np.random.default_rng(0)
    worlds = (World(rows, draw) for _ in range(DUELS))
    return np.array(
        [rule(w.rows.with_columns(champion=w.model(), challenger=w.model(points))) for w in worlds]
    )


def chain(rule: Rule, rows: int, seed: int, same_rows: bool) -> float:
    """The points lost when each challenger is 0.3 worse than the champion of the day.

    On the same rows a champion keeps the luck that promoted it. On new rows each day, which is harder on a
    rule, every model's luck is drawn again.
    """
    world = World(rows, np.random.default_rng(seed))
    levels, rivals = {"champion": 0.0}, {"champion": world.model()}
    for _ in range(CHAIN_LENGTH):
        if not same_rows:
            rivals = {role: world.model(level) for role, level in levels.items()}
        level = levels["champion"] - 0.3
        challenger = world.model(level)
        outcomes = world.rows.with_columns(challenger=challenger, **rivals)
        if rule(outcomes) == "promoted":
            best = best_rival(outcomes)
            levels = {"champion": level, "best_earlier": levels[best]}
            rivals = {"champion": challenger, "best_earlier": rivals[best]}
    return round(-levels["champion"], 1)


def sinking(rule: Rule, rows: int, same_rows: bool) -> float:
    return np.mean([chain(rule, rows, seed, same_rows) > 1.5 for seed in range(CHAINS)])


def figures(rule: Rule, rows: int) -> dict[str, float]:
    equal = duels(rule, rows, 0)
    return {
        "2 points worse, promoted": np.mean(duels(rule, rows, -2) == "promoted"),
        "2 points better, promoted": np.mean(duels(rule, rows, 2) == "promoted"),
        "Equal, promoted": np.mean(equal == "promoted"),
        "Equal, held by the class checks": np.mean(equal == "harm"),
        "Equal, held for too few rows": np.mean(equal == "held"),
        "Chains that lose over 1.5 points, same rows": sinking(rule, rows, same_rows=True),
        "Chains that lose over 1.5 points, new rows each day": sinking(rule, rows, same_rows=False),
    }


def main() -> None:
    rules = {"Gate": gate, "Higher metric": higher_metric}
    columns = {
        f"{name}, {rows:,} rows": figures(rule, rows) for rows in (2000, 200) for name, rule in rules.items()
    }
    print("| Challenger |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for case in next(iter(columns.values())):
        print(f"| {case} |", " | ".join(f"{column[case]:.1%}" for column in columns.values()), "|")


if __name__ == "__main__":
    main()
