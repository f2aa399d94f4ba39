"""One signed zip with all that an auditor needs about a version. Its layout is in docs/formats.md."""

import hashlib
import json
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ..errors import InputError, IntegrityError
from ..files import check_folder, hash_file, replacing
from ..reports.pages import render
from ..workspace import Workspace
from .attestation import attest
from .bom import LIMITATIONS, ml_bom
from .checks import Findings, check_ledger
from .drawing import Graph
from .history import History
from .keys import signing_key
from .lineage import of_version
from .outline import outline
from .records import Version
from .unbundle import ATTESTATION, LEDGER, SIGNATURE_DIGITS, zip_to_sign


def export(
    workspace: Workspace, history: History, version: Version, out: Path, with_data: bool
) -> dict[str, Any]:
    if out.suffix.lower() != ".zip":
        raise InputError(f"A bundle is a zip file, and {out.name} is not named like one. End it in .zip.")
    with workspace.ledger.path.open("rb") as file:
        ledger = b"".join(islice(file, len(history.entries)))
    # Nothing is signed that is not what the ledger recorded.
    findings = Findings()
    check_ledger(findings, ledger, None, None)
    if findings.problems:
        raise IntegrityError(findings.problems[0])
    key, head = signing_key(workspace.ledger.keys, findings.keys[-1]), history.entries[-1]
    lineage = of_version(workspace, history, version)
    folder = workspace.version_folder(version.model, version.version)
    files = _below(check_folder(folder / "model", version.model_sha256), folder)
    files |= _below(folder / "evidence", folder)
    files |= _data(workspace, lineage) if with_data else {}

    values = {"lineage": lineage, "head": head, "key": findings.keys[-1], "with_data": with_data}
    classes = json.loads((folder / "evidence" / "classes.json").read_bytes())
    documents = {
        "report.html": render("bundle-report", graph=Graph(outline(lineage)), **values).encode(),
        "model-card.html": render("bundle-card", classes=classes, limitations=LIMITATIONS, **values).encode(),
        "lineage.json": json.dumps(lineage, indent=1).encode(),
        "ml-bom.cdx.json": ml_bom(lineage),
        LEDGER: ledger,
    }
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in documents.items()}
    digests |= {name: hash_file(path) for name, path in files.items()}
    documents[ATTESTATION] = attest(lineage, digests, head, key)
    write_zip(out, documents, files, key)
    return {
        **version.model_dump(include={"model", "version"}),
        "out": str(out),
        "with_data": with_data,
        "key": findings.keys[-1],
        "head": head.hash,
    }


def _below(folder: Path, root: Path) -> dict[str, Path]:
    return {path.relative_to(root).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def _data(workspace: Workspace, lineage: dict[str, Any]) -> dict[str, Path]:
    files = {}
    for batch in lineage["snapshot"]["batches"]:
        files[batch["original"]] = original = workspace.root / batch["original"]
        if hash_file(original) != batch["stored_sha256"]:
            raise IntegrityError(f"{original} has been changed. Restore it with `dvc checkout --force`.")
        files |= _below(workspace.batch_folder(batch["batch"]) / "photos", workspace.root)
    return files


def write_zip(out: Path, documents: dict[str, bytes], files: dict[str, Path], key: Ed25519PrivateKey) -> None:
    """The zip's comment signs every byte before it, so that no two programs can read it differently."""
    with replacing(out) as draft:
        with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
            for name, content in documents.items():
                archive.writestr(name, content, zipfile.ZIP_DEFLATED)
            # Stored as they are, so that a sound bundle never swells as a zip bomb does.
            for name, path in files.items():
                archive.write(path, name)
            archive.comment = b"0" * SIGNATURE_DIGITS
        signature = key.sign(zip_to_sign(draft)).hex()
        with draft.open("r+b") as file:
            file.seek(-SIGNATURE_DIGITS, 2)
            file.write(signature.encode())
