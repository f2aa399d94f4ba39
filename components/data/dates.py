"""Dates as people write them and as spreadsheets export them."""

from datetime import datetime

import polars as pl

from ..errors import InputError

MOMENT = pl.Datetime("us")
# Excel counts days from here. Five digits cover 1927 to 2173.
SERIAL_EPOCH = datetime(1899, 12, 30)
SERIAL = r"^[1-9]\d{4}(\.\d+)?$"
CLOCK = (
    r"^(?<day>.*?)(?:[t ,]+(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))? ?(?<half>am|pm)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hour>[01]\d):?(?<zone_minute>[0-5]\d)?)?)?$"
)
# Each spelling of a day is brought to three fields between hyphens.
REWRITES = {
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+": "",
    r"(\d)(st|nd|rd|th)\b": "$1",
    r"^(\d{4})(\d\d)(\d\d)(\.0)?$": "$1-$2-$3",
    r"^(\d\d?)([a-z]{3})(\d+)$": "$1-$2-$3",
    r"[\s/.,\-年月日년월일]+": "-",
    r"-$": "",
    r"\bsept\b": "sep",
}
# chrono would take 24 for a year of four digits, so each format has a guard.
PLAIN_FORMATS = [
    (r"^\d{4}-", "%Y-%m-%d"),
    (r"^\d{4}-", "%Y-%B-%d"),
    (r"-\d{4}$", "%d-%B-%Y"),
    (r"-\d{4}$", "%B-%d-%Y"),
    (r"-\d\d$", "%d-%B-%y"),
    (r"-\d\d$", "%B-%d-%y"),
]
ORDERS = {
    "day": [(r"-\d{4}$", "%d-%m-%Y"), (r"-\d\d$", "%d-%m-%y")],
    "month": [(r"-\d{4}$", "%m-%d-%Y"), (r"-\d\d$", "%m-%d-%y")],
    "year": [(r"^\d\d-", "%y-%m-%d")],
}


def read_dates(cells: pl.Series, format: str | None = None) -> pl.DataFrame:
    """The `date` in each cell, in UTC if it has an offset, or the `problem` with it.

    An empty cell has neither. `format` is in strftime's notation; cells that start with a year of four
    digits are read with it or without. Raises InputError if the order of day and month is left open.
    """
    cells = cells.cast(pl.String).alias("cell")
    values = cells.drop_nulls().unique(maintain_order=True).to_frame()
    values = values.with_columns(text=pl.col("cell").str.normalize("NFKC").str.strip_chars())
    values = _split_clock(values.filter(pl.col("text") != ""))
    days = values.select("fields", "cell").unique("fields", keep="first", maintain_order=True)
    unordered = _parse_day(PLAIN_FORMATS)
    days = days.with_columns(midnight=unordered if format else pl.coalesce(unordered, _settle_order(days)))
    values = values.join(days.drop("cell"), on="fields", how="left")
    text = pl.col("text")
    serial = pl.when(text.str.contains(SERIAL)).then(text.cast(pl.Float64, strict=False))
    readings = [
        pl.col("midnight") + pl.col("time"),
        pl.lit(SERIAL_EPOCH, MOMENT) + pl.duration(seconds=(serial * 86_400).round().cast(pl.Int64)),
    ]
    if format:
        given = [_parse_as(values[part], format) for part in ("text", "day")]
        readings = [given[0], given[1] + pl.col("time"), *readings]
    date = pl.coalesce(readings).cast(MOMENT)
    values = values.with_columns(date=pl.when(date.dt.year().is_between(1900, 2199)).then(date))
    reason = f"is not a date in the format {format}" if format else "is not a date"
    problem = pl.when(pl.col("date").is_null()).then("'" + text.str.head(40) + f"' {reason}")
    values = values.select("cell", "date", problem=problem)
    return cells.to_frame().join(values, on="cell", how="left", maintain_order="left").drop("cell")


def _split_clock(values: pl.DataFrame) -> pl.DataFrame:
    """Add the `day` as written, its `fields`, and the `time` since midnight if that is valid."""
    text = pl.col("text").str.to_lowercase()
    text = text.str.replace(r"^(\d{8})[t ]?(\d\d)(\d\d)(\d\d)(z?)$", "$1 $2:$3:$4")
    text = text.str.replace(r"(?:오전|上午) ?([\d:]+)$", " $1 am").str.replace(
        r"(?:오후|下午) ?([\d:]+)$", " $1 pm"
    )
    values = values.with_columns(text.str.extract_groups(CLOCK).alias("clock")).unnest("clock")

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    hour, minute, second = number("hour"), number("minute"), number("second")
    valid = (hour < 24) & (minute < 60) & (second < 61)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    east = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    minutes = 60 * hour + minute - east * (60 * number("zone_hour") + number("zone_minute"))
    time = pl.duration(microseconds=((60 * minutes + second) * 1e6).round().cast(pl.Int64))
    days = values.select(pl.col("day").unique())
    fields = pl.col("day")
    for pattern, replacement in REWRITES.items():
        fields = fields.str.replace_all(pattern, replacement)
    values = values.select("cell", "text", "day", time=pl.when(valid).then(time))
    return values.join(days.with_columns(fields=fields), on="day", how="left", maintain_order="left")


def _parse_day(formats: list[tuple[str, str]]) -> pl.Expr:
    fields = pl.col("fields")
    return pl.coalesce(
        pl.when(fields.str.contains(guard)).then(fields.str.to_date(format, strict=False))
        for guard, format in formats
    ).cast(MOMENT)


def _settle_order(days: pl.DataFrame) -> pl.Series:
    """Read days such as 03/04/2024 in the one order that the column as a whole allows."""
    readings = days.select(**{first: _parse_day(formats) for first, formats in ORDERS.items()})
    best = max(readings, key=lambda reading: reading.count())
    for rival in readings:
        only_best = (best.is_not_null() & rival.is_null()).sum()
        only_rival = rival.is_not_null() & best.is_null()
        # A few days that fit only the rival are slips, and become problems of their rows.
        if only_best > 10 * only_rival.sum():
            continue
        doubtful = days.filter((best != rival).fill_null(False) | only_rival)
        if doubtful.height:
            raise InputError(
                f"The date {doubtful['cell'][0].strip()!r} may have the {best.name} or the {rival.name} "
                "first, and its column does not settle which. Set `date_format` under [data] in "
                'douane.toml, such as "%d/%m/%Y" or "%m/%d/%Y".'
            )
    return best


def _parse_as(texts: pl.Series, format: str) -> pl.Expr:
    advice = 'Set `date_format` under [data] in douane.toml, such as "%d/%m/%Y".'
    if "%" not in format:
        raise InputError(f"{format!r} is not a date format. {advice}")
    try:
        return pl.lit(texts.str.to_datetime(format, time_unit="us", strict=False).dt.replace_time_zone(None))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{format!r} is not a date format ({error}). {advice}") from error
