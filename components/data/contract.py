"""The contract that a batch must meet as a whole, checked by Great Expectations."""

import logging
from dataclasses import dataclass
from typing import Any

import polars as pl

from ..settings import DataSettings
from .readings import Reading


@dataclass(frozen=True)
class Validation:
    checks: list[dict[str, Any]]
    """Each expectation with its outcome. It holds counts, never a cell."""
    failure: str | None


def validate(reading: Reading, data: DataSettings) -> Validation:
    import great_expectations as gx
    from great_expectations import expectations as expect

    # A row that is repeated whole says one thing twice; only rows that differ contest an id.
    contenders = reading.sound.drop_nulls("id").unique(pl.exclude("row"), keep="first", maintain_order=True)
    if reading.has_reviews:
        contenders = contenders.clear()
    frame = reading.rows.select(
        problem=reading.problems, id=pl.when(pl.col("row").is_in(contenders["row"].implode())).then("id")
    )
    suite: dict[str, Any] = {
        "has rows": expect.ExpectTableRowCountToBeBetween(min_value=1),
        "few bad rows": expect.ExpectColumnValuesToBeNull(column="problem", mostly=1 - data.max_bad_share),
        "has sound rows": expect.ExpectColumnValuesToBeNull(column="problem", mostly=1 / (frame.height + 1)),
        "one row an id": expect.ExpectColumnValuesToBeUnique(column="id"),
    }
    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}  # type: ignore[assignment]
    asset = context.data_sources.add_pandas("delivery").add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame.to_pandas()})

    checks: list[dict[str, Any]] = []
    for name, expectation in suite.items():
        outcome = batch.validate(expectation)
        counts = {key: int(value) for key, value in outcome.result.items() if key.endswith("_count")}
        checks.append(
            {"check": name, "expectation": expectation.expectation_type, "success": outcome.success} | counts
        )
    failed = next((check["check"] for check in checks if not check["success"]), None)
    return Validation(checks, _explain(failed, reading, contenders, data) if failed else None)


def _explain(check: str, reading: Reading, contenders: pl.DataFrame, data: DataSettings) -> str:
    if check == "has rows":
        return "It has a header but no rows. Export it again."
    if check == "one row an id":
        contested = contenders.filter(pl.col("id").is_duplicated())
        first, second = contested.filter(pl.col("id") == pl.col("id").first())["row"][:2]
        return (
            f"Rows {first} and {second} differ but have the same id ({', '.join(data.id)}); "
            f"{contested.height:,} rows share an id in all. If a declaration has several lines, "
            "use a wider id: add the line number's column to `id` under [data] in douane.toml."
        )
    bad = reading.set_aside
    return (
        f"{bad.height:,} of its {reading.rows.height:,} rows cannot be used (row {bad['row'][0]}: "
        f"{bad['reason'][0]}). Correct them, "
        f"or raise `max_bad_share` ({data.max_bad_share:g}) in douane.toml."
    )
