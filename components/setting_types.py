"""The kinds of value that settings and templates hold, and messages about wrong ones."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from .errors import InputError, nearest

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(duration: str) -> float:
    """Read a duration such as `90s`, `10m`, `1.5h` or `7d`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", duration.strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"{duration!r} is not a duration. Write it like 90s, 10m, 2h or 7d.")
    return float(match[1]) * UNITS[match[2]]


def spelled(duration: timedelta) -> str:
    """A duration as `seconds` reads it, in the largest unit that is exact."""
    total = duration.total_seconds()
    unit = next((unit for unit in "dhm" if total % UNITS[unit] == 0), "s")
    return f"{total / UNITS[unit]:f}".rstrip("0").rstrip(".") + unit


def bucket_address(address: str) -> str:
    parts = urlsplit(address)
    if parts.scheme != "s3" or not re.fullmatch(r"[\w.-]+", parts.netloc) or "?" in address:
        # The address is not repeated, as it may hold a key.
        raise InputError("Write it like s3://bucket/prefix, and put its keys in the AWS_* variables.")
    return address.rstrip("/")


def remote_address(address: str) -> str:
    if "://" in address:
        return bucket_address(address)
    if not Path(address).is_absolute():
        raise InputError("A remote is s3://bucket/prefix, or the absolute path of a folder.")
    return str(Path(address))


def block_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", name):
        raise InputError(
            "Name a saved Prefect block, like slack-webhook/customs. "
            "A webhook's or a mailbox's address is a secret: put it in DOUANE_NOTIFY."
        )
    return name


def one_of(what: str, known: Callable[[], Collection[str]]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in (names := known()):
            raise InputError(f"{name!r} is no {what}. {nearest(name, sorted(names))}")
        return name

    return AfterValidator(check)


Duration = Annotated[
    timedelta,
    BeforeValidator(lambda value: value if isinstance(value, timedelta) else seconds(str(value))),
    PlainSerializer(spelled, when_used="json"),
]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Unquoted = BeforeValidator(
    lambda value: int(value) if isinstance(value, str) and value.isdecimal() else value
)

FormatOne = Annotated[Literal[1], Unquoted]


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            raise InputError(f"There is no setting {name!r}. {nearest(name, known)}")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _only_known_names(cls, values: Any) -> Any:
        if isinstance(values, dict):
            refuse_unknown(values, cls.model_fields)
        return values


def parse_toml(content: bytes, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text := content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        pasted = " It has no-break spaces or curly quotes: type plain ones." * bool(
            re.search("[\xa0“”]", text)
        )
        raise InputError(f"{source} is not valid TOML: {error}.{pasted}") from error


def describe(error: ValidationError) -> str:
    """Every problem with some settings, each after its place."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'top level'}: {problem['msg'].removeprefix('Value error, ')}"
        for problem in error.errors()
        if problem["type"] != "default_factory_not_called"
    )
