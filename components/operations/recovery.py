"""Making a workspace again from its remote. Nothing is put in place until all of it has been verified."""

import os
import shutil
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ..audit.keys import VARIABLE, is_signed, public_key
from ..audit.ledger import parse, public_keys
from ..audit.verify import verify_workspace
from ..data.snapshots import pull
from ..errors import InputError, IntegrityError
from ..files import hash_file, sync
from ..locks import lock
from ..progress import step
from ..setting_types import remote_address
from ..workspace import Workspace
from .backup import Manifest, is_pointer, read_manifest
from .storage import Bucket, Folder, open_storage

DRAFT = ".recovering"
EARLIER_PLACES = "Restore it from the bucket's earlier versions, or from another copy."


def recover(root: Path, remote: str) -> Workspace:
    """`root` is new or empty. Without the signing key, the backup can be checked only against itself."""
    storage = open_storage(remote := remote_address(remote))
    _refuse_taken(root)
    manifest, tag = read_manifest(storage)
    if not tag:
        raise InputError(f"There is no backup at {remote}. Give the `remote` of the lost workspace.")
    # Within the folder, which may be a volume of its own.
    draft = root / DRAFT / "workspace"
    with lock(root / DRAFT / "lock"):
        shutil.rmtree(draft, ignore_errors=True)
        try:
            with step(f"Fetching the ledger and {len(manifest.files) - 1:,} other files"):
                _fetch(storage, manifest, draft)
            _follow(draft / "douane.toml", remote)
            with step("Fetching the batches and the models"):
                pull(
                    Workspace(draft), [draft.resolve() / path for path in manifest.files if is_pointer(path)]
                )
            shutil.rmtree(draft / ".git")  # It is empty. The next snapshot makes one with a commit.
            if problems := verify_workspace(Workspace(draft), registry=False).problems:
                raise IntegrityError(f"The backup is damaged. {' '.join(problems)} {EARLIER_PLACES}")
            _move_in(draft, root)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(root / DRAFT)
    return Workspace(root)


def _refuse_taken(root: Path) -> None:
    if root.is_file() or {path.name for path in root.glob("*")} - {DRAFT, "lost+found"}:
        raise InputError(f"{root} is not empty. Recover into a new folder: douane -C DIR recover REMOTE")


def trusted_key() -> str | None:
    """The public half of the key in the environment."""
    if not (secret := os.environ.get(VARIABLE)):
        return None
    try:
        return public_key(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret)))
    except ValueError:
        raise InputError(f"{VARIABLE} is not 64 hexadecimal digits.") from None


def _fetch(storage: Folder | Bucket, manifest: Manifest, draft: Path) -> None:
    def fetch(paths: set[str]) -> None:
        try:
            storage.download({draft / path: manifest.files[path].name for path in paths})
        except (FileNotFoundError, KeyError) as error:
            raise IntegrityError(f"The backup lacks a file: {error}. {EARLIER_PLACES}") from error
        for path in paths:
            if not (draft / path).is_file() or hash_file(draft / path) != manifest.files[path].sha256:
                raise IntegrityError(f"The backup's copy of {path} has been changed. {EARLIER_PLACES}")

    fetch({"ledger.jsonl"})
    signer = public_keys(parse((draft / "ledger.jsonl").read_bytes()))[-1]
    if trusted_key() not in (None, signer):
        raise IntegrityError(f"The backup is signed by another key than the one in {VARIABLE}.")
    inside = all((draft / path).resolve().is_relative_to(draft.resolve()) for path in manifest.files)
    if not inside or not is_signed(signer, manifest.signed, manifest.signature):
        raise IntegrityError(f"The backup's manifest has been changed. {EARLIER_PLACES}")
    fetch(manifest.files.keys() - {"ledger.jsonl"})


def _follow(settings: Path, remote: str) -> None:
    """A backup that was copied elsewhere goes on where it is now."""
    if Workspace(settings.parent).settings.operations.remote != remote:
        import tomlkit

        document = tomlkit.parse(settings.read_text(encoding="utf-8-sig"))
        document.setdefault("operations", {})["remote"] = remote
        settings.write_text(tomlkit.dumps(document), encoding="utf-8")


def _move_in(draft: Path, root: Path) -> None:
    (draft / "inbox").mkdir()
    # DVC's state goes by the folder's path.
    shutil.rmtree(draft / ".douane")
    for path in draft.rglob("*"):
        sync(path)
    # The settings last: they are what makes a folder a workspace.
    for path in sorted(draft.iterdir(), key=lambda path: path.name == "douane.toml"):
        path.rename(root / path.name)
    sync(root)
