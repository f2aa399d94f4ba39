"""Git and DVC, as views of the ledger. Each batch, screening and version has a pointer of its own."""

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..audit.history import History
from ..audit.records import Batch, Erasure, Screening, Version
from ..errors import IntegrityError
from ..faults import PassingError
from ..files import write_durably
from ..workspace import Workspace

AUTHOR = b"douane <douane@localhost>"
REMOTE = "douane"
ENTRIES_A_PACK = 100


def stored_folders(workspace: Workspace, history: History, since: int = 0) -> Iterator[Path]:
    """The folders that the ledger's entries refer to, from some point on."""
    for entry in history.entries[since:]:
        match record := entry.record:
            case Batch():
                yield workspace.batch_folder(record.batch)
            case Screening(evidence_sha256=str()):
                yield workspace.screening_folder(record.model, record.batch)
            case Version():
                yield workspace.version_folder(record.model, record.version)
            case Erasure():
                yield from (workspace.root / folder for folder in record.folders)


def pointer_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.dvc")


def open_repository(workspace: Workspace, drafts: Path) -> Any:
    """DVC's `Repo`, with the workspace's remote as its default. Hold the `snapshot` lock to use it."""
    os.environ["DVC_SITE_CACHE_DIR"] = str(workspace.state / "dvc")
    from dulwich import porcelain
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    root = workspace.root
    # Made aside and moved in, so that a kill cannot leave half a repository.
    if not (root / ".git").exists():
        porcelain.init(str(drafts)).close()
        (drafts / ".git").rename(root / ".git")
    if not (root / ".dvc" / "config").exists():
        write_durably(root / ".dvc" / ".gitignore", b"/config.local\n/tmp\n/cache\n")
        write_durably(root / ".dvc" / "config", b"[core]\n    analytics = false\n    check_update = false\n")
    repository = Repo(str(root))
    remote = workspace.settings.operations.remote
    if remote and repository.config["remote"].get(REMOTE, {}).get("url") != f"{remote}/dvc":
        with repository.config.edit() as config:
            config["remote"][REMOTE] = {"url": f"{remote}/dvc", "verify": True}
            config["core"]["remote"] = REMOTE
        repository.close()
        return Repo(str(root))
    return repository


def take_snapshot(workspace: Workspace) -> None:
    """Add to DVC, and commit to git, whatever the ledger has gained since the last time."""
    with snapshot_taken(workspace):
        pass


@contextmanager
def snapshot_taken(workspace: Workspace) -> Iterator[tuple[History, Path]]:
    """Yields the history that the pointers now match, and a folder for drafts. No pointer changes inside."""
    done, unfinished = workspace.state / "snapshot", workspace.state / "snapshot-unfinished"
    with workspace.alone("snapshot") as drafts:
        # Only a killed snapshot leaves this, since they take turns.
        if unfinished.exists():
            _clear_leftovers(workspace.root)
        history = workspace.history()
        since = int(done.read_text()) if done.exists() else 0
        unfinished.touch()
        if since != len(history.entries):
            folders = list(dict.fromkeys(stored_folders(workspace, history, since)))
            with open_repository(workspace, drafts) as repository:
                _add(repository, folders)
            message = f"Ledger entry {len(history.entries)}: {history.entries[-1].hash}"
            _commit(workspace, [pointer_of(folder) for folder in folders], message)
            write_durably(done, str(len(history.entries)).encode())
            if len(history.entries) // ENTRIES_A_PACK > since // ENTRIES_A_PACK:
                _pack(workspace.root)
        yield history, drafts
        unfinished.unlink()


def _add(repository: Any, folders: Sequence[Path]) -> None:
    """As `Repo.add`, less its reading of every other pointer: the ledger's folders cannot overlap."""
    with repository.lock:
        for folder in folders:
            stage = repository.stage.create(
                single_stage=True,
                validate=False,
                fname=str(pointer_of(folder)),
                wdir=str(folder.parent),
                outs=[folder.name],
            )
            # Relinking would delete and restore the very files that `predict` may be reading.
            stage.add_outs(None, relink=False)
            stage.dump()


def push(workspace: Workspace, pointers: Sequence[Path], drafts: Path) -> None:
    """Send what some pointers name to the remote."""
    with open_repository(workspace, drafts) as repository, _transfer_errors():
        repository.push([str(pointer) for pointer in pointers], remote=REMOTE)


def pull(workspace: Workspace, pointers: Sequence[Path]) -> None:
    """Fetch what some pointers name from the remote, and put it in place."""
    with (
        workspace.alone("snapshot") as drafts,
        open_repository(workspace, drafts) as repository,
        _transfer_errors(),
    ):
        repository.pull([str(pointer) for pointer in pointers], remote=REMOTE, force=True)


@contextmanager
def _transfer_errors() -> Iterator[None]:
    from dvc.exceptions import CheckoutError, DownloadError, UploadError

    try:
        yield
    except UploadError as error:
        # DVC logs each cause, and raises only their number.
        raise PassingError(f"{error}. Check that the remote can be reached and has room.") from error
    except (CheckoutError, DownloadError) as error:
        raise IntegrityError(
            f"Some of the remote's files are missing, damaged or out of reach. {error}"
        ) from error


def _clear_leftovers(root: Path) -> None:
    shutil.rmtree(root / ".dvc" / "tmp", ignore_errors=True)
    for leftover in (root / ".git").glob("**/*.lock"):
        leftover.unlink()
    for pattern in ("data/*.dvc", "models/*/*.dvc", "screenings/*/*.dvc"):
        for pointer in root.glob(pattern):
            if not pointer.stat().st_size:
                pointer.unlink()


def _pack(root: Path) -> None:
    """Each commit has the whole ledger until git stores it as a difference."""
    if git := shutil.which("git"):
        command = [git, f"--git-dir={root / '.git'}", "repack", "-a", "-d", "--keep-unreachable"]
        subprocess.run(command, capture_output=True, check=False)


def _commit(workspace: Workspace, pointers: list[Path], message: str) -> None:
    from dulwich.repo import Repo

    root = workspace.root
    kept = [workspace.ledger.path, *workspace.edited_files()]
    kept += [root / ".dvc" / "config", root / ".dvc" / ".gitignore", *pointers]
    with Repo(str(root)) as git:
        tree = git.get_worktree()
        tree.stage([str(path.relative_to(root)) for path in kept])
        tree.commit(message.encode(), committer=AUTHOR, author=AUTHOR, sign=False, no_verify=True)
