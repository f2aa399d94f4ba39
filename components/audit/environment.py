"""The code and packages that a run used."""

import platform
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

from ..files import hash_file, hash_value

PACKAGE = Path(__file__).parents[2]


def source_digest() -> str:
    """A SHA-256 of douane's own source, the same for a wheel and for the checkout that it was built from."""
    files = [path for part in ("app", "flows", "components") for path in (PACKAGE / part).rglob("*.py")]
    return hash_value({path.relative_to(PACKAGE).as_posix(): hash_file(path) for path in files})


@cache
def environment() -> dict[str, Any]:
    return {
        "code": {"version": version("douane"), "sha256": source_digest()},
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": {package.name: package.version for package in distributions()},
    }
