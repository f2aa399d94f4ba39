"""Texts as lists of words: cleaning, Chinese segmentation and stop words."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import polars as pl

from .pretrained import require

# Negations and "other" are left out on purpose: in a nomenclature they decide the class.
STOP_WORDS = frozenset(
    {"a", "an", "and", "as", "at", "by", "in", "is", "it", "on", "or", "the", "this", "to"}
    | {"的", "了", "和", "与", "及", "或", "是", "在", "之", "等", "包邮", "正品", "特价", "促销", "热卖"}
)

CHARACTERS_PER_WORD = 40
"""A generous bound, which spares the segmenter the rest of a very long text."""

_MARKUP = r"</?[a-z][^<>]{0,200}>|&#?[a-z0-9]{2,8};|https?://[!-~]+"
_RUN = r"[\p{L}\p{M}\p{N}]+"
_HAN = re.compile("[\u3400-\u9fff]")


def clean(texts: Iterable[str]) -> list[list[str]]:
    """Each text's runs of letters and digits, in lower case and normal width, without markup."""
    plain = pl.Series(list(texts), dtype=pl.String).str.normalize("NFKC").str.to_lowercase()
    return plain.str.replace_all(_MARKUP, " ").str.extract_all(_RUN).to_list()


class Segmenter:
    """Cuts texts into words. jieba cuts the Chinese, and keeps whole the terms of `dictionary`."""

    def __init__(self, dictionary: Iterable[str] = (), stop_words: Iterable[str] = STOP_WORDS) -> None:
        self.dictionary = sorted({run for runs in clean(dictionary) for run in runs if _HAN.search(run)})
        self.stop_words = frozenset(runs[0] for runs in clean(stop_words) if len(runs) == 1)

    def __call__(self, texts: Iterable[str]) -> list[list[str]]:
        return [
            [word for run in runs for word in self._cut(run) if word not in self.stop_words]
            for runs in clean(texts)
        ]

    def _cut(self, run: str) -> list[str]:
        # Search mode gives a long word's parts as well: a new compound then still has known words.
        return self._jieba.cut_for_search(run) if _HAN.search(run) else [run]

    @cached_property
    def _jieba(self) -> Any:
        require("rjieba")
        import rjieba

        jieba = rjieba.Jieba()
        for term in self.dictionary:
            jieba.add_word(term, None, None)
        return jieba
