"""The simulation behind `broker`: what is declared and filed, and how the tariff changes."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from benchmarks.sets import SETS
from douane.components.data.hs import hs_descriptions

CODES = 150
"""The broker deals in the commonest."""
GOODS, ARCHIVED = 13_000, 10_000
A_DAY = 40
NEW_GOODS = 0.25
"""The others are repeats, and best-sellers repeat most."""
NOTICED = 0.2
"""Of wrong suggestions. The filer copies all the others."""
AMENDED_A_DAY = 0.01
"""Of the wrong filings."""
RENUMBERED, SPLIT = 30, 10
"""Of the codes."""


class World:
    def __init__(self, first: date, seed: int) -> None:
        self.first, self.random = first, np.random.default_rng(seed)
        rulings = pl.read_csv(SETS["kcs-rulings"].train_file, infer_schema=False)
        rulings = rulings.filter(pl.col("code").is_in(list(hs_descriptions())))
        self.codes = rulings["code"].value_counts().sort("count", "code", descending=True)["code"][:CODES]
        rulings = rulings.filter(pl.col("code").is_in(self.codes.implode()))
        same = pl.col("text").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
        rulings = rulings.filter(same.is_first_distinct()).sample(GOODS, shuffle=True, seed=seed)
        self.goods = rulings.select("text", truth="code").with_row_index("goods")
        self.known = ARCHIVED
        self.popularity = self.random.permutation(1 / np.arange(10, GOODS + 10))
        self.expired: list[str] = []
        self._split: set[int] = set()

    def tariff(self) -> pl.DataFrame:
        return self.codes.to_frame().with_columns(
            description=pl.col("code").replace_strict(hs_descriptions())
        )

    def archive(self) -> pl.DataFrame:
        """The years before, with labels that no model suggested."""
        rows = self.goods.head(ARCHIVED)
        return rows.select(
            "text", id=pl.format("A{}", "goods"), date=pl.lit(self.first - timedelta(1)), code="truth"
        )

    def declarations(self, day: int) -> pl.DataFrame:
        new = min(self.random.binomial(A_DAY, NEW_GOODS), GOODS - self.known)
        odds = self.popularity[: self.known]
        repeats = self.random.choice(self.known, A_DAY - new, p=odds / odds.sum())
        rows = self.goods[np.append(repeats, np.arange(self.known, self.known + new))]
        self.known += new
        return rows.with_columns(
            id=pl.format(f"D{day}-{{}}", pl.int_range(A_DAY)), date=pl.lit(self.first + timedelta(day))
        )

    def filings(self, answers: pl.DataFrame) -> pl.DataFrame:
        noticed = pl.Series(self.random.random(len(answers)) < NOTICED)
        return answers.select(
            "id", "date", "text", "truth", code=pl.when(noticed).then("truth").otherwise("predicted")
        )

    def amended(self, filed: pl.DataFrame) -> pl.DataFrame:
        """To the code that was right on the day of the declaration."""
        found = pl.Series(self.random.random(len(filed)) < AMENDED_A_DAY)
        return filed.with_columns(code=pl.when(found).then("truth").otherwise("code"))

    def change_edition(self) -> pl.DataFrame:
        """A synthetic correlation table. A split code's goods are parted by their first letter."""
        chosen, taken, links = self.random.permutation(self.codes.to_list()), set(hs_descriptions()), []
        for number, code in enumerate(map(str, chosen[: RENUMBERED + SPLIT])):
            new = next(free for last in range(1, 100) if (free := f"{code[:4]}{last:02}") not in taken)
            taken.add(new)
            has_it, splits = pl.col("truth") == code, number >= RENUMBERED
            links += [(code, new), *[(code, code)] * splits]
            self.expired += [code] * (not splits)
            self._split |= set(self.goods.filter(has_it, splits)["goods"])
            moves = has_it & ((pl.col("text").str.to_lowercase() < "m") | (not splits))
            self.goods = self.goods.with_columns(truth=pl.when(moves).then(pl.lit(new)).otherwise("truth"))
        return pl.DataFrame(links, ["old", "new"], orient="row")

    def is_split(self, goods: int) -> bool:
        return goods in self._split
