"""How large a file may be."""

from ...errors import InputError

LIMITS = {
    "bytes": 4 * 2**30,
    "rows": 20_000_000,
    "columns": 2_000,
    "characters in a row": 10_000_000,
    "characters in a JSON array": 250_000_000,
    "cells in a sheet": 200_000_000,
}


def check_limit(name: str, count: int, unit: str) -> None:
    if count > LIMITS[unit]:
        raise InputError(f"{name} is past the limit of {LIMITS[unit]:,} {unit}. Split it or trim it.")
