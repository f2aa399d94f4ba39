"""Who may ask, and how much. All of it is decided before a body is parsed."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from .options import FULL_REQUESTS, Options, Refusal, busy, is_loopback

BODY_SECONDS = 60
HOST = re.compile(r"\[?(.*?)\]?(?::\d+)?")


class Guard:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.requests = 0
        """In progress."""
        self._bytes = 0

    def admit(self, request: Request) -> None:
        headers = request.headers
        if token := self.options.token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(
                given.strip().encode(), token.encode()
            ):
                raise Refusal(401, "Send the service's token in the header `Authorization: Bearer TOKEN`.")
            return
        # Any page in a browser on this machine can reach loopback: through a name of its own that it has
        # pointed here (DNS rebinding), or by posting across sites. It can forge neither of these headers.
        host = headers.get("host", "")
        if not (name := HOST.fullmatch(host)) or not is_loopback(name[1]):
            raise Refusal(
                403, "Without a token it answers only as localhost. Set DOUANE_TOKEN for other names."
            )
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            raise Refusal(403, "Pages from other sites may not call this service.")

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytearray]:
        """Read a request within the limits. It keeps its place in the queue until the block ends."""
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.requests >= self.options.max_queue:
            raise busy()
        body = bytearray()
        self.requests += 1
        try:
            await self._read(request, body)
            yield body
        finally:
            self.requests -= 1
            self._bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    self._check_size(len(body) + len(chunk))
                    if self._bytes + len(chunk) > FULL_REQUESTS * self.options.max_bytes:
                        raise busy()
                    self._bytes += len(chunk)
                    body += chunk
        except (TimeoutError, ClientDisconnect) as error:
            raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from error

    def _check_size(self, size: int) -> None:
        if size > self.options.max_bytes:
            limit = f"{self.options.max_megabytes:g} MB"
            raise Refusal(413, f"The body is past the limit of {limit}. Send fewer rows or smaller photos.")
