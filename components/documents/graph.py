"""The knowledge graph: what each field may hold, and how fields bear on one another."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..errors import InputError
from ..setting_types import Names, Section
from .pages import Box

Status = Literal["Valid", "Uncertain", "Ambiguous", "Invalid", "Conflict", "Mismatch", "Empty"]
OWN_RULES = ("country", "date", "hs")


def check_of(rule: str) -> Any:
    """The module of python-stdnum with this name."""
    from importlib import import_module

    try:
        return import_module(f"stdnum.{rule}").is_valid
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{rule!r} is no rule. Choose {', '.join(OWN_RULES)}, "
            "or a module of python-stdnum such as iso6346."
        ) from error


def _known_rule(rule: str) -> str:
    if rule not in OWN_RULES:
        check_of(rule)
    return rule


def _one_group(pattern: str) -> str:
    try:
        if re.compile(pattern).groups > 1:
            raise InputError("It may have one group, which holds the value. Write others as (?:...).")
    except re.error as error:
        raise InputError(f"It is no regular expression: {error}.") from error
    return pattern


class Entity(Section):
    """A field of a template, or a sort of field that others inherit from with `is`."""

    kind: Literal["text", "code", "number"] = "text"
    rule: Annotated[str, AfterValidator(_known_rule)] | None = None
    shapes: Names = []
    """A code's spellings, with # for a digit, @ for a letter and * for either."""
    formats: Names = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d %b %Y", "%d %B %Y"]
    words: Names = []
    others: bool = False
    """Whether it may hold something that is not among its `words`."""
    decimal: Literal[".", ","] | None = None
    decimals: int | None = Field(None, ge=0)
    units: dict[str, Decimal] = {}
    """What may stand beside a number, and what that multiplies it by."""

    page: int = Field(1, ge=1)
    box: Box | None = None
    """In points from the page's top left corner."""
    pattern: Annotated[str, AfterValidator(_one_group)] | None = None
    """Picks the value out of the box's text, or without a box out of the page's."""
    last: bool = False
    """Whether the last match of `pattern` counts, and not the first."""

    at_most: str | None = None
    sum_of: Names = []

    @model_validator(mode="after")
    def _box_is_upright(self) -> Self:
        if self.box and not (
            0 <= self.box[0] < self.box[2] <= 5000 and 0 <= self.box[1] < self.box[3] <= 5000
        ):
            raise InputError("A box is [left, top, right, bottom], in points from the top left corner.")
        return self

    @cached_property
    def dictionary(self) -> dict[str, str]:
        """Its values by their spellings, in the form that `bare` gives."""
        if self.rule != "country":
            return {bare(word): word for word in self.words}
        import pycountry

        names = ("alpha_2", "alpha_3", "name", "common_name", "official_name")
        spellings = {getattr(land, name, ""): land.alpha_2 for land in pycountry.countries for name in names}
        return {bare(name): code for name, code in spellings.items() if name} | {"UK": "GB"}


def bare(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.upper())


@dataclass
class Value:
    """What was found in one field."""

    raw: str
    value: str | None
    status: Status
    rule: str | None = None
    """What changed the raw text, or kept it from being `Valid`."""
    certainty: float = 1
    page: int = 1
    box: Box | None = None
    """In shares of the scanned page's width and height."""
    prediction_id: str | None = None


def check_relations(entities: Mapping[str, Entity], values: Mapping[str, Value]) -> None:
    """Fields that contradict one another stop being `Valid`: nothing says which of them is wrong."""

    def legible(names: list[str]) -> list[Value]:
        found = [values[name] for name in names if name in values and values[name].status != "Empty"]
        return found if all(one.status in ("Valid", "Uncertain") and one.value for one in found) else []

    conflicts: list[tuple[list[Value], str]] = []
    for name, entity in entities.items():
        amount: Any = Decimal if entity.kind == "number" else str
        if entity.at_most and len(pair := legible([name, entity.at_most])) == 2:
            low, high = (amount(one.value) for one in pair)
            conflicts += [(pair, f"{name} is over {entity.at_most}")] * (low > high)
        if legible([name]) and (parts := legible(entity.sum_of)) and set(entity.sum_of) <= set(values):
            involved = [values[name], *parts]
            doubted = [one for one in involved if one.status == "Uncertain"]
            if sum(amount(part.value) for part in parts) != amount(values[name].value):
                conflicts.append((involved, f"{name} is not the sum of its lines"))
            elif len(doubted) == 1:
                doubted[0].status, doubted[0].rule = "Valid", f"confirmed by the sum in {name}"
    for involved, reason in conflicts:
        for one in involved:
            one.status, one.rule = "Conflict", reason
