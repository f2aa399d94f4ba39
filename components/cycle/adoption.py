"""A new edition of a model's tariff: what it would touch, and adopting it."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from ..audit.records import Edition
from ..audit.rulings import stated, who
from ..data import editions
from ..data.codes import read_codes
from ..data.rows import Deliveries
from ..data.tables import read_table
from ..data.taxonomy import Taxonomy
from ..errors import InputError
from ..files import canonical, write_durably
from ..workspace import Workspace

Links = dict[str, set[str]]
"""The new codes of each old one."""


@dataclass(frozen=True)
class Change:
    correlation: Path
    old: str
    new: str
    """The correlation table's two columns."""
    starts: date
    tariff: str | None = None


class Adoption:
    def __init__(self, workspace: Workspace, name: str, change: Change) -> None:
        self.workspace, self.name, self.history = workspace, name, workspace.history()
        settings, state = workspace.settings.models[name], self.history.models[name]
        if not settings.taxonomy:
            raise InputError(f"{name} has no `taxonomy`, and only tariff codes have editions.")
        self.starts = datetime.combine(
            change.starts, time(), ZoneInfo(workspace.settings.operations.timezone)
        )
        self.earlier = sum(edition.starts < self.starts for edition in state.editions)
        if any(version.edition > self.earlier for version in state.versions.values()):
            raise InputError(
                f"{name} has learned the edition of {state.editions[self.earlier].starts:%Y-%m-%d}, "
                "so that one stays. Mend it with an edition that starts later."
            )
        self.deliveries = Deliveries(workspace, self.history, name, settings, edition=self.earlier)
        assert self.deliveries.taxonomy
        before, links = self.deliveries.taxonomy, _links(change, self.deliveries.taxonomy)
        if change.tariff:
            self.tariff = Taxonomy.load("hs" if change.tariff == "hs" else Path(change.tariff))
        else:
            self.tariff = _derived(before, links, settings.digits)
        self.successors = _successors(before, self.tariff, links, settings.digits)

    def touched(self) -> pl.DataFrame:
        """Each code that changes, with its fate and how many rows in force have it."""
        counts = (
            dict(self.deliveries.latest()["target"].value_counts().iter_rows())
            if self.history.batches
            else {}
        )
        lines = [
            (
                old,
                "retired" if "" in new else "split" if len(new) > 1 else "renumbered",
                " | ".join(new) * ("" not in new),
                counts.get(old, 0),
            )
            for old, new in self.successors.items()
        ]
        schema = {"code": pl.String, "fate": pl.String, "successors": pl.String, "rows": pl.Int64}
        return pl.DataFrame(lines, schema, orient="row").sort("rows", "code", descending=[True, False])

    def summary(self, touched: pl.DataFrame) -> dict[str, Any]:
        fates = {fate: touched.filter(fate=fate) for fate in ("renumbered", "split", "retired")}
        return {
            "model": self.name,
            "starts": self.starts.isoformat(),
            **{fate: {"codes": part.height, "rows": part["rows"].sum()} for fate, part in fates.items()},
            "most_rows": touched.filter(pl.col("rows") > 0).head(10).to_dicts(),
        }

    def adopt(self, reason: str) -> None:
        reason, workspace = stated(reason), self.workspace
        stored = {"format": editions.FORMAT, "descriptions": self.tariff.descriptions}
        write_durably(editions.tariff_file(workspace.root, self.tariff.digest), canonical(stored))
        with workspace.alone(f"train-{self.name}"), workspace.ledger.writing() as append:
            now = workspace.history()
            state, then = now.models[self.name], self.history.models[self.name]
            if state.editions != then.editions or any(
                version.edition > self.earlier for version in state.versions.values()
            ):
                raise InputError(f"The editions of {self.name} changed meanwhile. Run the command again.")
            append(
                Edition(
                    model=self.name,
                    starts=self.starts,
                    as_of=len(now.entries),
                    tariff=self.tariff.digest,
                    successors=self.successors,
                    who=who(),
                    reason=reason,
                )
            )


def _links(change: Change, before: Taxonomy) -> Links:
    table = read_table(change.correlation, [change.old, change.new])
    old, new = (read_codes(table.column(name)) for name in (change.old, change.new))
    problems = pl.select(
        row=table.row_numbers, problem=pl.coalesce(table.problems, old["problem"], new["problem"])
    )
    if (bad := problems.drop_nulls()).height:
        raise InputError(
            f"Row {bad['row'][0]} of {table.name}: {bad['problem'][0]}. "
            f"Mend or remove such rows ({bad.height:,} in all)."
        )
    columns = [codes["code"].drop_nulls().unique() for codes in (old, new)]
    if any(codes.is_empty() for codes in columns):
        raise InputError(f"{table.name} must have codes under both {change.old!r} and {change.new!r}.")
    fits, other_fits = (before.knows(codes).sum() / len(codes) for codes in columns)
    if fits < max(other_fits, 0.5):
        raise InputError(
            f"The present tariff has {fits:.0%} of the codes in {change.old!r}, and {other_fits:.0%} of "
            f"those in {change.new!r}. --old must name the column of the present edition."
        )
    links: Links = defaultdict(set)
    for one, other in zip(old["code"], new["code"], strict=True):
        if one:
            links[one] |= {other} - {None}
    return dict(links)


def _derived(before: Taxonomy, links: Links, digits: int) -> Taxonomy:
    """Without the new tariff's own file, a code that takes over one whole old code keeps its wording."""
    if any(len(old) < min(digits, before.depth) for old in links):
        raise InputError(
            f"The correlation's codes are shorter than the model's {digits} digits. Add --tariff."
        )
    gone = {old for old, new in links.items() if old not in new}
    descriptions = {
        code: text for code, text in before.descriptions.items() if gone.isdisjoint(_prefixes(code))
    }
    for old, successors in links.items():
        for new in successors:
            descriptions.setdefault(new, before.descriptions.get(old, "") * (len(successors) == 1))
    return Taxonomy(descriptions)


def _successors(before: Taxonomy, after: Taxonomy, links: Links, digits: int) -> dict[str, list[str]]:
    """For each complete old code that changes. The table's codes may have more or fewer digits."""
    cut: Links = defaultdict(set)
    for old, new in links.items():
        cut[old[:digits]] |= {code[:digits] for code in new}
    beneath: Links = defaultdict(set)
    for code in (living := _complete(after, digits)):
        for prefix in _prefixes(code):
            beneath[prefix].add(code)
    successors = {}
    for code in sorted(_complete(before, digits)):
        listed = next((prefix for prefix in reversed(_prefixes(code)) if prefix in cut), code[:6])
        heirs = cut.get(listed, {listed})
        if code not in living or heirs != {listed}:
            found = {leaf for heir in heirs for leaf in beneath.get(heir, ())}
            successors[code] = sorted(found) or ["", code]
    return {code: new for code, new in successors.items() if new != [code]}


def _complete(taxonomy: Taxonomy, digits: int) -> set[str]:
    codes = pl.Series(list(taxonomy.descriptions)).str.head(digits)
    return set(codes.filter(taxonomy.is_leaf(codes, digits)))


def _prefixes(code: str) -> list[str]:
    return [code[:size] for size in range(2, len(code) + 1)]
