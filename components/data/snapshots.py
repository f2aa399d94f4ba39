"""Git and DVC, as views of the ledger. Each batch, screening and version has a pointer of its own."""

import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..audit.history import History
from ..audit.records import Batch, Screening, Version
from ..files import write_durably
from ..workspace import Workspace

AUTHOR = b"douane <douane@localhost>"


def stored_folders(workspace: Workspace, history: History, since: int = 0) -> Iterator[Path]:
    """The folders that the ledger's entries refer to, from some point on."""
    for entry in history.entries[since:]:
        match record := entry.record:
            case Batch():
                yield workspace.batch_folder(record.batch)
            case Screening(held=True):
                yield workspace.screening_folder(record.model, record.batch)
            case Version():
                yield workspace.version_folder(record.model, record.version)


def _repository(workspace: Workspace, drafts: Path) -> Any:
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
    return Repo(str(root))


def take_snapshot(workspace: Workspace) -> None:
    """Add to DVC, and commit to git, whatever the ledger has gained since the last time."""
    done = workspace.state / "snapshot"
    with workspace.alone("snapshot") as drafts:
        history = workspace.history()
        since = int(done.read_text()) if done.exists() else 0
        if since == len(history.entries):
            return
        # Only a killed snapshot leaves this, since they take turns.
        unfinished = workspace.state / "snapshot-unfinished"
        if unfinished.exists():
            _clear_leftovers(workspace.root)
        unfinished.touch()

        folders = list(dict.fromkeys(stored_folders(workspace, history, since)))
        pointers = [folder.with_name(f"{folder.name}.dvc") for folder in folders]
        with _repository(workspace, drafts) as repository:
            if folders:
                # Relinking would delete and restore the very files that `predict` may be reading.
                repository.add([str(folder) for folder in folders], relink=False)
        _commit(workspace, pointers, f"Ledger entry {len(history.entries)}: {history.entries[-1].hash}")
        write_durably(done, str(len(history.entries)).encode())
        unfinished.unlink()


def _clear_leftovers(root: Path) -> None:
    shutil.rmtree(root / ".dvc" / "tmp", ignore_errors=True)
    for leftover in (root / ".git").glob("**/*.lock"):
        leftover.unlink()
    for pattern in ("data/*.dvc", "models/*/*.dvc", "screenings/*/*.dvc"):
        for pointer in root.glob(pattern):
            if not pointer.stat().st_size:
                pointer.unlink()


def _commit(workspace: Workspace, pointers: list[Path], message: str) -> None:
    from dulwich.repo import Repo

    root = workspace.root
    kept = [workspace.settings_file, workspace.ledger.path, root / ".gitignore", *root.glob("taxonomies/*")]
    kept += [root / ".dvc" / "config", root / ".dvc" / ".gitignore", *pointers]
    with Repo(str(root)) as git:
        tree = git.get_worktree()
        tree.stage([str(path.relative_to(root)) for path in kept])
        tree.commit(message.encode(), committer=AUTHOR, author=AUTHOR, sign=False, no_verify=True)
