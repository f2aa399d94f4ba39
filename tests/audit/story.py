"""What the audit tests share."""

import json
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from douane.components.files import canonical, hash_value
from tests.site import declarations


def verify(site, *arguments):
    """The report, once it is seen to agree with the exit code."""
    code, out, err = site.attempt("audit", "verify", *arguments, "--json")
    assert out, err
    report = json.loads(out)
    assert code == (0 if report["ok"] else 1)
    assert report["ok"] == (not report["problems"])
    return report


def problems(site, *arguments):
    return "\n".join(verify(site, *arguments)["problems"])


def flipped(content, at=None):
    at = len(content) // 2 if at is None else at
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@contextmanager
def changed(path, change):
    original = path.read_bytes()
    path.write_bytes(change(original))
    try:
        yield
    finally:
        path.write_bytes(original)


def rechained(ledger, edit, key=None):
    """A ledger whose records were edited and whose hashes were mended. With a key, its signatures too."""
    lines, previous = [], "0" * 64
    for line in ledger.splitlines():
        entry = json.loads(line)
        signature = entry.pop("signature")
        del entry["hash"]
        edit(entry["record"])
        entry["previous"] = previous
        previous = hash_value(entry)
        signature = key.sign(bytes.fromhex(previous)).hex() if key else signature
        lines.append(canonical({**entry, "hash": previous, "signature": signature}) + b"\n")
    return b"".join(lines)


def partly_mislabelled(count, seed):
    """A batch that is held, though only its phones are suspect."""
    return declarations(count, seed).with_columns(pl.col("code").replace("851713", "950450"))


def holders(content, *folders):
    """The files that hold some bytes, Parquet files by what they unpack to."""
    found = []
    for path in [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]:
        stored = path.read_bytes()
        if stored.startswith(b"PAR1"):
            stored = pl.read_parquet(stored).write_ndjson().encode()
        if content in stored:
            found.append(path)
    return found
