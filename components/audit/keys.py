"""The Ed25519 key that signs the ledger."""

import os
import re
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ..errors import InputError, IntegrityError
from ..files import replacing

VARIABLE = "DOUANE_SIGNING_KEY"


def public_key(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def key_file(folder: Path, public: str | None) -> Path:
    return folder / f"{public}.key"


def read_public_key(given: str) -> str:
    """A public key, from its hexadecimal digits or from a file that holds them."""
    text = Path(given).read_text(errors="replace") if Path(given).is_file() else given
    if not (found := re.search(r"\b[0-9a-f]{64}\b", text.lower())):
        raise InputError(
            f"{given!r} is neither a public key nor a file with one. "
            "`douane audit key` prints its 64 hexadecimal digits."
        )
    return found[0]


def is_signed(public: str, message: bytes, signature: str) -> bool:
    """The key and the signature are in hexadecimal digits. A signature has one spelling."""
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public)).verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return bytes.fromhex(signature).hex() == signature


def new_key(folder: Path) -> Ed25519PrivateKey:
    key = Ed25519PrivateKey.generate()
    with replacing(key_file(folder, public_key(key))) as draft:
        draft.touch(mode=0o600)
        draft.write_text(key.private_bytes_raw().hex())
    return key


def signing_key(folder: Path, expected: str | None) -> Ed25519PrivateKey:
    """The private half of `expected`, from its file or the environment. A new ledger takes any key."""
    file = key_file(folder, expected)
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
