"""Telling a fault that passes by itself from one that needs a person, and keeping secrets out of both."""

import os
import re
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from .errors import DouaneError

P = ParamSpec("P")
R = TypeVar("R")

SECRET_VARIABLE = re.compile(r"PASSWORD|SECRET|TOKEN|AUTH_STRING|API_KEY|SIGNING_KEY|DOUANE_NOTIFY")
SHORTEST_SECRET = 8
"""A shorter value, such as `true`, would blank out ordinary words."""

# By package and name, so that none of these libraries has to be imported, or even installed.
UNREACHABLE = {
    "builtins": {"ConnectionError", "TimeoutError"},
    "socket": {"gaierror"},
    "botocore": {"ConnectionError", "HTTPClientError"},
    "httpx": {"TransportError"},
    "httpx2": {"TransportError"},
    "psycopg": {"OperationalError"},
    "ray": {"NodeDiedError", "ObjectLostError", "RaySystemError", "RpcError"},
    "requests": {"ConnectionError", "Timeout", "RetryError", "ChunkedEncodingError"},
}


class PassingError(DouaneError):
    """A server did not answer. The same command may well work later."""


def is_passing(error: BaseException | None) -> bool:
    while error:
        if isinstance(error, DouaneError):
            return isinstance(error, PassingError)
        if "password authentication failed" in str(error):
            return False
        kinds = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(error).__mro__)
        if any(name in UNREACHABLE.get(package, ()) for package, name in kinds) or _status(error) >= 500:
            return True
        error = error.__cause__ or error.__context__
    return False


def _status(error: BaseException) -> int:
    """The HTTP status behind an error of MLflow's, boto's or Prefect's client, or 0."""
    if type(error).__name__ == "RestException":
        return int(getattr(error, "get_http_status_code", int)())
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
    return int(getattr(response, "status_code", 0))


def redacted(text: str) -> str:
    """Without the passwords in addresses, or the values of the environment's secrets."""
    for name, value in os.environ.items():
        if SECRET_VARIABLE.search(name):
            for secret in value.split():
                text = text.replace(secret, "***") if len(secret) >= SHORTEST_SECRET else text
    return re.sub(r"(://[^/\s:@]*:)[^/\s]+@", r"\1***@", text)


def described(error: BaseException) -> str:
    return redacted(str(error) if isinstance(error, DouaneError) else f"{type(error).__name__}: {error}")


def explained(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a server's fault a plain message. Prefect stores what is raised, so no secret may be in it."""

    @wraps(function)
    def explaining(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            return function(*arguments, **options)
        except DouaneError:
            raise
        except Exception as error:
            reason = described(error)
            if is_passing(error):
                raise PassingError(f"A server did not answer. Nothing is lost: try later. {reason}") from None
            if _status(error) in (401, 403):
                raise DouaneError(f"A server refused the environment's password or key. {reason}") from None
            if redacted(str(error)) != str(error):
                raise DouaneError(reason) from None
            raise

    return explaining
