"""The Ed25519 key that signs the ledger."""

import os
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ..errors import IntegrityError
from ..files import replacing

VARIABLE = "DOUANE_SIGNING_KEY"


def public_key(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def new_key(folder: Path) -> Ed25519PrivateKey:
    key = Ed25519PrivateKey.generate()
    with replacing(folder / f"{public_key(key)}.key") as draft:
        draft.touch(mode=0o600)
        draft.write_text(key.private_bytes_raw().hex())
    return key


def signing_key(folder: Path, expected: str | None) -> Ed25519PrivateKey:
    """The private half of `expected`, from its file or the environment. A new ledger takes any key."""
    file = folder / f"{expected}.key"
    secret = file.read_text() if file.exists() else os.environ.get(VARIABLE)
    if not secret and expected is None:
        return new_key(folder)
    try:
        key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret or ""))
    except ValueError:
        key = None
    if key is None or expected not in (None, public_key(key)):
        raise IntegrityError(
            f"The ledger's signing key is missing or wrong. Restore {file} from your backup, "
            f"or put its 64 hexadecimal digits in {VARIABLE}."
        )
    return key
