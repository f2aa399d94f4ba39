"""How the service is set up, and how it says no."""

from dataclasses import dataclass, field
from ipaddress import ip_address

from ...components.errors import DouaneError, InputError

SHORTEST_TOKEN = 16
FULL_REQUESTS = 8
"""The requests in progress may together hold this many times the bytes and the rows that one may."""


class Refusal(DouaneError):
    """An HTTP status, with the cause and the way out."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def busy() -> Refusal:
    return Refusal(429, "The queue is full. Try again in a second.")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    model: str | None = None
    """Serve only this one."""
    precedents: bool = False
    max_megabytes: float = 10
    max_rows: int = 10_000
    max_queue: int = 1_000
    """Requests in progress."""

    def __post_init__(self) -> None:
        way_out = "Set DOUANE_TOKEN to a secret, such as the output of `openssl rand -hex 24`."
        if self.token is None and not is_loopback(self.host):
            raise InputError(f"Other machines could reach {self.host!r}, so it needs a token. {way_out}")
        if self.token is not None and not (len(self.token) >= SHORTEST_TOKEN and self.token.isascii()):
            raise InputError(f"A token has {SHORTEST_TOKEN} or more ASCII characters. {way_out}")

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 1e6)
