"""A delivered table as typed rows, with a reason for each row that cannot be used.

Typed rows have `row`, `id`, `date`, `cancelled` and `client`, and each column that a model uses, named
after its role: `text:NAME`, `image:NAME`, `video:NAME`, `reviews:NAME`, `label:NAME`, `code:NAME` or
`verdict:NAME`. In a table of reviews those are empty, and `review` and `stars` are added.
`suggestions` adds what tells an echo. No other column leaves the original.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from ..files import hash_value
from ..settings import FILES, DataSettings, Mark, ModelSettings, Settings
from ..tasks.match import read_verdicts
from ..workspace import Workspace
from . import reviews
from .cells import blank_cells, tidied
from .codes import read_codes
from .dates import MOMENT, read_dates
from .editions import tariff_of
from .tables import Table
from .taxonomy import Taxonomy

FORMAT = 1
TYPED: dict[str, Any] = {
    "row": pl.Int64,
    "date": MOMENT,
    "stars": pl.Float64,
    **dict.fromkeys(["cancelled", "checked"], pl.Boolean),
    **dict.fromkeys(["id", "client", "review", "prediction_id"], pl.String),
}
ID_SEPARATOR = "|"
NO_VERDICT = "has a label that is neither 1 (the same goods) nor 0"


def taxonomy_of(workspace: Workspace, model: ModelSettings) -> Taxonomy | None:
    return Taxonomy.load(workspace.taxonomy_source(model.taxonomy)) if model.taxonomy else None


def _every_edition(workspace: Workspace, model: ModelSettings) -> Taxonomy | None:
    """A delivery may hold the codes of any of them."""
    first = taxonomy_of(workspace, model)
    later = [edition for state in workspace.history().models.values() for edition in state.editions]
    if not first or not later:
        return first
    tariffs = [first, *(tariff_of(workspace.root, edition) for edition in later)]
    return Taxonomy({code: "" for tariff in tariffs for code in tariff.descriptions})


def input_roles(model: ModelSettings) -> list[str]:
    return [
        *(f"text:{name}" for name in model.text),
        *(f"{source}:{name}" for source, name in model.sources.items()),
    ]


def label_roles(model: ModelSettings) -> list[str]:
    kind = "code" if model.taxonomy else "verdict" if model.task == "match" else "label"
    return [f"{kind}:{name}" for name in model.label]


def _roles(settings: Settings) -> dict[str, ModelSettings]:
    return {
        role: model for model in settings.models.values() for role in input_roles(model) + label_roles(model)
    }


def reading_digest(settings: Settings) -> str:
    """Changes whenever a file would give other typed rows."""
    data = settings.data.model_dump(include={"id", "date", "date_format", "cancelled", "client"})
    data |= settings.data.model_dump(include={"reviews", "confirmed", "blind_labels"}, exclude_defaults=True)
    return hash_value([FORMAT, data, sorted(_roles(settings))])[:12]


def needed_columns(settings: Settings) -> list[str]:
    data = settings.data
    roles = [role for role in _roles(settings) if not (data.reviews and role.startswith("reviews:"))]
    names = [role.partition(":")[2] for role in roles] + data.id
    names += [name for name in (data.date, data.client, data.cancelled and data.cancelled.column) if name]
    return list(dict.fromkeys(names))


def review_columns(data: DataSettings) -> list[str]:
    return [*data.id, *data.reviews.text, *filter(None, [data.reviews.stars])] if data.reviews else []


def tidy(cells: pl.Series) -> pl.Series:
    """Cells without the differences that nobody sees. A blank one is null."""
    return cells.to_frame().select(tidied(pl.first())).to_series()


def is_marked(table: Table, mark: Mark | None) -> pl.Series:
    if not mark or not table.has(mark.column):
        return pl.repeat(False, len(table), eager=True)
    values = [value.lower() for value in mark.values]
    return tidy(table.column(mark.column)).str.to_lowercase().is_in(values).fill_null(False)


def declaration_ids(table: Table, data: DataSettings) -> pl.Series:
    """Each row's id, its columns joined by `|`. Null where all of them are empty or absent."""
    if not data.id or not all(map(table.has, data.id)):
        return blank_cells(len(table)).alias("id")
    parts = pl.DataFrame([tidy(table.column(name)) for name in data.id])
    escaped = pl.all().str.replace_all(r"([|\\])", r"\${1}").fill_null("")
    joined = pl.concat_str(escaped, separator=ID_SEPARATOR)
    return parts.select(id=pl.when(pl.any_horizontal(pl.all().is_not_null())).then(joined)).to_series()


@dataclass(frozen=True)
class Reading:
    rows: pl.DataFrame
    problems: pl.Series
    """Why each row is set aside, or null."""
    notes: list[str]
    """What a person should know about rows that are kept."""

    @property
    def has_reviews(self) -> bool:
        """Whether it is of the second table, where many rows have one id."""
        return "review" in self.rows

    @property
    def sound(self) -> pl.DataFrame:
        return self.rows.filter(self.problems.is_null())

    @property
    def set_aside(self) -> pl.DataFrame:
        return self.rows.select("row", reason=self.problems).drop_nulls()


def read_rows(
    table: Table, workspace: Workspace, settings: Settings, photos: Callable[[pl.Series], pl.Series]
) -> Reading:
    """Type a table. `photos` turns photos' names into what the rows should hold for them.

    A column that the table lacks reads as empty, so that old batches survive a new model's arrival.
    """
    data = settings.data
    empty = blank_cells(len(table))

    def cells(name: str | None) -> pl.Series:
        return tidy(table.column(name)) if name and table.has(name) else empty

    dates = read_dates(cells(data.date), data.date_format)
    rows = pl.DataFrame(
        {
            "row": table.row_numbers,
            "id": declaration_ids(table, data),
            "date": dates["date"],
            "cancelled": is_marked(table, data.cancelled),
            "client": cells(data.client),
        }
    )
    bad_labels: list[pl.Series | pl.Expr] = []
    notes = []
    for role, model in _roles(settings).items():
        kind, _, name = role.partition(":")
        values = cells(name)
        if kind == "code" and (taxonomy := _every_edition(workspace, model)):
            values, faults = read_codes(values, taxonomy).select("code", "problem")
            bad_labels.append(faults)
            notes += _outside(values.drop_nulls().str.head(model.digits), taxonomy, name)
        elif kind == "verdict":
            given, values = values, read_verdicts(values)
            one_sided = pl.any_horizontal(pl.col(input_roles(model)).is_null())
            bad_labels.append(pl.when(given.is_not_null() & values.is_null()).then(pl.lit(NO_VERDICT)))
            bad_labels.append(
                pl.when(one_sided, given.is_not_null()).then(pl.lit("lacks one side of its pair"))
            )
        elif kind in FILES:
            named, values, what = values, photos(values), "photos" if kind == "image" else "videos"
            if missing := values.null_count() - named.null_count():
                notes.append(f"{missing:,} {what} named in {name!r} were not found: those rows have none.")
        rows = rows.with_columns(values.alias(role))

    def lacks(roles: list[str]) -> pl.Expr:
        return pl.all_horizontal(pl.col(role).is_null() for role in roles)

    models = settings.models.values()
    unusable = pl.coalesce(
        # Its reviews may be all that a product has, and come in another file.
        pl.when(lacks([role for model in models for role in input_roles(model)]), not data.reviews).then(
            pl.lit("has no input")
        ),
        *bad_labels,
        pl.when(lacks([label_roles(model)[0] for model in models])).then(pl.lit("has no label")),
    )
    has_ids = bool(data.id) and all(map(table.has, data.id))
    problems = pl.coalesce(
        table.problems,
        pl.when(pl.col("id").is_null() & has_ids).then(pl.lit("has no id")),
        dates["problem"],
        # A cancellation needs no more than the id of what it cancels.
        pl.when(~pl.col("cancelled")).then(unusable),
    )
    return Reading(rows, rows.select(reason=problems).to_series(), notes)


def read_reviews(table: Table, settings: Settings) -> Reading:
    """Type a table of reviews."""
    assert settings.data.reviews
    read = reviews.from_table(table, settings.data.reviews)
    rows = pl.DataFrame({"row": table.row_numbers, "id": declaration_ids(table, settings.data)}).with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in ("client", *_roles(settings))),
        tidy(read["review"]),
        read["stars"],
        date=pl.lit(None, MOMENT),
        cancelled=False,
    )
    nameless = pl.when(pl.col("id").is_null()).then(pl.lit("has no id"))
    return Reading(
        rows, rows.select(reason=pl.coalesce(table.problems, nameless, read["problem"])).to_series(), []
    )


def _outside(codes: pl.Series, taxonomy: Taxonomy, column: str) -> list[str]:
    outside = codes.filter(~taxonomy.knows(codes))
    if outside.is_empty():
        return []
    distinct = outside.unique().sort()
    return [
        f"{len(outside):,} rows have a code in {column!r} that is outside the nomenclature, "
        f"and teach nothing: {', '.join(distinct.head(8))}{', ...' if len(distinct) > 8 else '.'}"
    ]
