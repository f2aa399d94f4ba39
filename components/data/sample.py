"""A synthetic sample: made-up declarations of goods under real HS codes.

The same seed gives the same bytes everywhere: of all of `random`, only `Random.random` promises that.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from io import StringIO
from pathlib import Path
from random import Random
from typing import TypeVar

from ..files import write_durably

T = TypeVar("T")
Declaration = dict[str, str]

# The first day of each batch, and its rows.
BATCHES = [
    (date(2026, 1, 1), 800),
    (date(2026, 2, 1), 1_550),
    (date(2026, 3, 1), 700),
    (date(2026, 4, 1), 1_550),
]
ORIGINS = ["CN", "KR", "VN", "DE", "US", "IN", "BR", "IT", "TH", "TR", "NO", "MX"]
BRANDS = [
    start + end
    for start in ["Al", "Bre", "Cor", "Del", "Fen", "Hal", "Kes", "Lum", "Mar", "Nor", "Ost", "Vel"]
    for end in ["vano", "dique", "tessa", "wick", "mora", "dell", "quist", "ubi"]
]
CHINESE_BRANDS = [start + end for start in "华金海东美恒瑞新宏天" for end in "源达丰盛通泰隆嘉"]
CHINESE_REMARKS = ["纸箱装", "零售包装", "一般贸易", "优质", "散装", "样品", "托盘装", "出口级"]
KOREAN_BRANDS = [start + end for start in "한대동삼신태세우" for end in "솔림원진양미온"]
KOREAN_REMARKS = ["소매 포장", "고급", "견본", "박스 포장", "판매용", "업소용", "대용량", "정품"]
VAGUE = ["parts", "", "gift", "samples of no commercial value"]
FAULTS = [
    ("hs_code", "TBC"),
    ("description", ""),
    ("hs_code", "8.47E+05"),
    ("date", "2026-02-30"),
    ("hs_code", ""),
]


@dataclass(frozen=True)
class Goods:
    code: str
    names: list[str]
    telling: list[str]
    chinese: list[str]
    korean: list[str]
    common: list[str]


def write_sample(folder: Path, seed: int = 0) -> list[Path]:
    """Write four monthly batches, oldest first. The second has a few bad rows, and the third is bad."""
    generator = _Generator(seed)
    batches = [generator.batch(start, rows) for start, rows in BATCHES]
    for position, (column, value) in enumerate(FAULTS, start=1):
        batches[1][100 * position][column] = value
    for declaration in batches[2][60:]:
        declaration["origin"], declaration["hs_code"] = "", declaration["origin"]
    paths = [folder / f"declarations-{start:%Y-%m}.csv" for start, _ in BATCHES]
    for path, batch in zip(paths, batches, strict=True):
        _write(path, batch)
    return paths


def write_unlabelled(path: Path, seed: int = 1) -> None:
    """Write 30 new declarations without codes. A few say too little to be classified."""
    batch = _Generator(seed).batch(date(2026, 5, 1), 30)
    for position, description in enumerate(VAGUE, start=1):
        batch[7 * position]["description"] = description
    for declaration in batch:
        del declaration["hs_code"]
    _write(path, batch)


class _Generator:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed).random
        self.goods = _load_goods()

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.random() * len(choices))]

    def maybe(self, chance: float, choices: Sequence[str]) -> str:
        return self.pick(choices) if self.random() < chance else ""

    def batch(self, start: date, rows: int) -> list[Declaration]:
        batch = []
        for row in range(rows):
            goods = self.pick(self.goods)
            description, origin = self.describe(goods)
            batch.append(
                {
                    "declaration_id": f"D{start:%y%m}-{row + 1:05}",
                    "date": (start + timedelta(days=28 * row // rows)).isoformat(),
                    "description": description,
                    "origin": origin,
                    "hs_code": goods.code,
                }
            )
        return batch

    def describe(self, goods: Goods) -> tuple[str, str]:
        """A description and an origin. Some leave out the word that tells a code from its neighbour."""
        model = self.maybe(0.3, [f"{self.pick('ABKMRTX')}{self.pick('CDLPS')}-{self.pick(range(100, 1000))}"])
        language = self.random()
        if language < 0.1:
            words = [
                self.pick(CHINESE_BRANDS) + "牌",
                self.pick(goods.chinese),
                self.maybe(0.7, CHINESE_REMARKS),
            ]
            return _join([*words, model]), "CN"
        if language < 0.18:
            words = [self.pick(KOREAN_BRANDS), self.pick(goods.korean), self.maybe(0.7, KOREAN_REMARKS)]
            return _join([*words, model]), "KR"
        name, telling = self.pick(goods.names), self.maybe(0.8, goods.telling)
        brand, common = self.maybe(0.8, BRANDS), self.pick(goods.common)
        if self.random() < 0.5:
            text = _join([_join([brand, telling, name, model]), common], ", ")
        else:
            text = _join([name, telling, common, _join([brand, model])], ", ")
        return text.upper() if self.random() < 0.25 else text, self.pick(ORIGINS)


def _join(words: list[str], between: str = " ") -> str:
    return between.join(filter(None, words))


def _load_goods() -> list[Goods]:
    _, *families = Path(__file__).with_name("sample_goods.txt").read_text("utf-8").strip().split("\n\n")
    goods = []
    for family in families:
        common, *lines = family.splitlines()
        for line in lines:
            code, *lists = line.split(" | ")
            goods.append(Goods(code, *(words.split(", ") for words in [*lists, common])))
    return goods


def _write(path: Path, batch: list[Declaration]) -> None:
    text = StringIO()
    writer = csv.DictWriter(text, list(batch[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(batch)
    write_durably(path, text.getvalue().encode())
