"""The tree of tariff codes that a model may answer with."""

from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

import polars as pl

from ..errors import InputError
from ..files import hash_value
from .hs import hs_descriptions
from .labels import code_path


class Taxonomy:
    """Codes with their wording, which may be empty. Their prefixes of even length are their ancestors."""

    def __init__(self, descriptions: Mapping[str, str]) -> None:
        self.descriptions = dict(sorted(descriptions.items()))
        prefixes = {code[:size] for code in descriptions for size in range(2, len(code))}
        self._nodes = {prefix for prefix in prefixes if len(prefix) % 2 == 0} | set(descriptions)
        self._leaves = set(descriptions) - prefixes
        self.depth = max(map(len, descriptions))

    @staticmethod
    def load(source: str | Path) -> "Taxonomy":
        """The Harmonized System of 2022 for "hs", or else the tariff in a file."""
        if source == "hs":
            return _harmonized_system()
        if not Path(source).exists():
            raise InputError(f"There is no tariff file {source}. Name one, or hs for the Harmonized System.")
        from .tariffs import read_tariff

        return Taxonomy(read_tariff(Path(source)))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the codes and their wording, however the file was saved."""
        return hash_value(self.descriptions)

    def __contains__(self, code: str) -> bool:
        return code in self._nodes or any(code[:size] in self._leaves for size in range(2, len(code)))

    def knows(self, codes: pl.Series) -> pl.Series:
        """Whether each code is a node of the tree, or goes on below a leaf. Null is not known."""
        codes = codes.cast(pl.String)
        return _among(codes, {code for code in codes.drop_nulls().unique() if code in self})

    def is_leaf(self, codes: pl.Series, digits: int) -> pl.Series:
        """Whether each code, cut to `digits`, is a complete answer.

        It is if it has that many digits, or ends a branch of a tree that is elsewhere that deep.
        """
        cut = codes.cast(pl.String).str.head(digits)
        complete = (cut.str.len_bytes() == digits).fill_null(False)
        return complete | _among(cut, self._leaves) if self.depth >= digits else complete

    def describe(self, digits: int) -> pl.DataFrame:
        """The `text` of each described node, with its `path` and, if that is complete, its `label`."""
        described = [(code[:digits], text) for code, text in self.descriptions.items() if text]
        nodes = pl.DataFrame(described, {"code": pl.String, "text": pl.String}, orient="row")
        label = pl.when(self.is_leaf(nodes["code"], digits)).then("code")
        return nodes.select("text", path=code_path(pl.col("code")), label=label)


def _among(codes: pl.Series, chosen: set[str]) -> pl.Series:
    return codes.is_in(pl.Series(list(chosen), dtype=pl.String).implode()).fill_null(False)


@cache
def _harmonized_system() -> Taxonomy:
    return Taxonomy(hs_descriptions())
