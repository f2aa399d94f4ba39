"""Verifying a bundle, which may be hostile. Nothing is unpacked to the disk, and no model is loaded."""

import hashlib
import stat
import zipfile
from collections import Counter
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from ..files import hash_value
from .attestation import FORMAT, Claim, read_claim
from .checks import Findings, check_gate, check_ledger
from .history import Erased
from .keys import is_signed
from .ledger import Entry
from .records import Batch, Version
from .seals import digest

LEDGER, ATTESTATION = "ledger.jsonl", "attestation.json"
SIGNATURE_DIGITS = 128
MOST_SWELLING = 30
"""How many times its own size a bundle may unpack to."""
MOST_DOCUMENT_BYTES = 2**28


class _UnreadableError(Exception):
    """A problem that ends the verification."""


def zip_to_sign(path: Path) -> bytes:
    return f"douane bundle {digest(path, 0, max(path.stat().st_size - SIGNATURE_DIGITS, 0))}".encode()


def verify_bundle(path: Path, key: str | None = None, head: str | None = None) -> Findings:
    if not path.is_file():
        raise InputError(f"There is no file {path}. To verify a workspace, name it with -C DIR.")
    findings = Findings()
    try:
        with _open(path) as archive:
            _check(archive, findings, key, head)
            signer = findings.keys[-1] if findings.keys else ""
            if not findings.problems and not is_signed(
                signer, zip_to_sign(path), archive.comment.decode("latin-1")
            ):
                findings.problems.append(
                    "The zip has been changed or packed again since it was signed, though the files that "
                    "were read from it are intact."
                )
    except _UnreadableError as error:
        findings.problems.append(str(error))
    findings.origin &= not findings.problems
    return findings


def _open(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except Exception as error:
        raise _UnreadableError(f"{path.name} is damaged, or is not a zip file: {error}") from error
    if problem := _trick(archive.infolist(), path.stat().st_size):
        archive.close()
        raise _UnreadableError(f"{problem} No bundle does: do not unpack it.")
    return archive


def _trick(members: list[zipfile.ZipInfo], size: int) -> str | None:
    # Reading stops at the size that a member declares.
    if sum(member.file_size for member in members) > MOST_SWELLING * size:
        return f"The zip unpacks to more than {MOST_SWELLING} times its size."
    if sum(member.compress_size for member in members) > size:
        return "The zip has files that overlap."
    counts = Counter(member.filename for member in members)
    for member in members:
        name = PureWindowsPath(member.filename)
        if name.anchor or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
            return f"The zip has a file that leads outside its folder, {member.filename!r}."
        if counts[member.filename] > 1:
            return f"The zip has two files named {member.filename!r}."
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return f"The zip packs {member.filename!r} in an unusual way."
    return None


def _hash(archive: zipfile.ZipFile, name: str) -> str | None:
    sha256 = hashlib.sha256()
    try:
        with archive.open(name) as member:
            while piece := member.read(2**20):
                sha256.update(piece)
    except Exception:
        return None  # A damaged member fails in many ways, and each means that it has been changed.
    return sha256.hexdigest()


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    if _hash(archive, name) is None:
        raise _UnreadableError(f"{name} is missing from the bundle, or has been changed.")
    if (size := archive.getinfo(name).file_size) > MOST_DOCUMENT_BYTES:
        raise _UnreadableError(f"{name} is past the limit of {MOST_DOCUMENT_BYTES:,} bytes.")
    with archive.open(name) as member:
        return member.read(size)


def _check(archive: zipfile.ZipFile, findings: Findings, key: str | None, head: str | None) -> None:
    entries = check_ledger(findings, _read(archive, LEDGER), key, head)
    claim = _claim(_read(archive, ATTESTATION), findings)
    files = {name: _hash(archive, name) for name in archive.namelist() if name != ATTESTATION}
    for name in sorted(files.keys() | claim.files.keys()):
        if name not in claim.files:
            findings.problems.append(f"{name} has been added to the bundle.")
        elif name not in files:
            findings.problems.append(f"{name} is missing from the bundle.")
        elif not files[name] or files[name] != claim.files[name]:
            findings.problems.append(f"{name} has been changed.")
    findings.checked.append(f"files: {len(files):,}, against the signed attestation")

    version = _version(entries, claim)
    for part, sha256 in {"model": version.model_sha256, "evidence": version.evidence_sha256}.items():
        inside = {
            name.removeprefix(f"{part}/"): it for name, it in files.items() if name.startswith(f"{part}/")
        }
        if hash_value(inside) != sha256:
            findings.problems.append(
                f"The {part} of {claim.model}@{claim.version} is not what the ledger recorded."
            )
    _check_data(entries, files, findings)
    # Parquet is parsed only once the bundle has shown itself to be all that it claims.
    if not findings.problems:
        gate, outcomes = _read(archive, "evidence/gate.json"), _read(archive, "evidence/outcomes.parquet")
        check_gate(findings, version, gate, outcomes)
        findings.checked.append(f"{claim.model}@{claim.version}: its model, evidence and the gate's verdict")


def _claim(envelope: bytes, findings: Findings) -> Claim:
    ledger_is_sound = not findings.problems
    try:
        claim = read_claim(envelope, findings.keys[-1] if findings.keys else "")
    except Exception as error:
        raise _UnreadableError(f"{ATTESTATION} has been changed, and cannot be read.") from error
    if claim.format > FORMAT:
        raise _UnreadableError(f"The bundle has format {claim.format}. Upgrade douane to verify it.")
    if not claim.is_signed:
        findings.problems.append(
            f"{ATTESTATION} has been changed, or signed with another key than the ledger's."
        )
    if ledger_is_sound and claim.ledger_head != findings.head:
        findings.problems.append(
            "The ledger has been cut off or replaced: it does not end where the attestation says."
        )
    return claim


def _version(entries: list[Entry], claim: Claim) -> Version:
    for entry in entries:
        if isinstance(record := entry.record, Version) and (record.model, record.version) == (
            claim.model,
            claim.version,
        ):
            return record
    raise _UnreadableError(f"The ledger has no sound entry for {claim.model}@{claim.version}.")


def _check_data(entries: list[Entry], files: dict[str, str | None], findings: Findings) -> None:
    erased = Erased(entries)
    batches = [erased.batch(entry.record) for entry in entries if isinstance(entry.record, Batch)]
    originals = {
        f"data/{batch.batch}/original/{batch.file}": erased.original_sha256(batch) for batch in batches
    }
    for name, sha256 in files.items():
        if name.startswith("data/") and sha256 != originals.get(name, name.rpartition("/photos/")[2]):
            findings.problems.append(f"{name} is not the file that the ledger recorded.")
