"""Bytes to text."""

import gzip
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, TextIOWrapper
from pathlib import Path
from typing import IO, cast

from charset_normalizer import from_bytes

from ...errors import InputError
from .limits import LIMITS, check_limit

ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp949", "cp932", "cp1251", "cp1252"]
EXCERPT_BYTES = 2**14
FENCE = "```"
"""Stands around a table that was copied out of a chat or a page in Markdown."""
# The inside of a run of ASCII says nothing of the encoding. It is cut by pairs, to keep UTF-16 in step.
PLAIN_RUN = re.compile(rb"([\x01-\x7f]{6})(?:[\x01-\x7f]{2})+(?=[\x01-\x7f]{6})")


@contextmanager
def open_text(path: Path, name: str) -> Iterator[IO[str]]:
    """Open a text file, compressed or not, with its line ends as they are."""
    with gzip.open(path) if name.lower().endswith(".gz") else path.open("rb") as file:
        encoding = _encoding(_survey(file, name), name)
        file.seek(0)
        try:
            with TextIOWrapper(cast(IO[bytes], file), encoding, newline="") as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeError as error:
            raise InputError(
                f"{name} starts as {encoding} and goes on in another encoding. Save it as UTF-8."
            ) from error


def read_line(file: IO[str], name: str) -> str:
    line = file.readline(LIMITS["characters in a row"] + 1)
    check_limit(name, len(line), "characters in a row")
    return line


def _encoding(excerpt: bytes, name: str) -> str:
    matches = from_bytes(
        excerpt,
        steps=1,
        chunk_size=len(excerpt),
        threshold=math.inf,
        cp_isolation=ENCODINGS,
        preemptive_behaviour=False,
    )
    # They come best first. Bytes are not UTF-8 by chance, though, however odd their emoji and symbols look.
    for match in sorted(matches, key=lambda match: match.encoding != "utf_8"):
        if match.encoding.startswith("utf") or match.chaos < 0.5:
            return match.encoding
    raise InputError(f"{name} is not text, or mixes encodings. Save it as UTF-8.")


def _survey(file: BufferedIOBase, name: str) -> bytes:
    """Hold a file to the limits before any of it is parsed, and return its most telling bytes."""
    excerpt, size, lines = b"", 0, 0
    while block := file.read(EXCERPT_BYTES if len(excerpt) < EXCERPT_BYTES else 2**20):
        if len(excerpt) < EXCERPT_BYTES:
            block += file.readline(LIMITS["characters in a row"])
            if not size or not block.isascii():
                excerpt += PLAIN_RUN.sub(rb"\1", block)
        size, lines = size + len(block), lines + block.count(b"\n")
        check_limit(name, size, "bytes")
        check_limit(name, lines, "rows")
    return excerpt + b"\n" * (len(excerpt) % 2)
