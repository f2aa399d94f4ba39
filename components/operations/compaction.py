"""Keeping the bytes of an old version once, and not in `models/`, in DVC's cache and in MLflow."""

import filecmp
from contextlib import suppress
from pathlib import Path

from ..audit.history import ModelHistory
from ..audit.records import Version
from ..data.purge import content_id
from ..data.snapshots import open_repository
from ..files import write_durably
from ..registry.versions import local_copy
from ..workspace import Workspace


def compact(workspace: Workspace) -> None:
    """Call it when DVC and MLflow are up to date."""
    marks = {
        workspace.state / "compacted" / version.model / str(version.version): version
        for state in workspace.history().models.values()
        for version in _retired(state)
    }
    if not (waiting := {mark: version for mark, version in marks.items() if not mark.exists()}):
        return
    with workspace.alone("snapshot") as drafts, open_repository(workspace, drafts) as dvc:
        for mark, version in waiting.items():
            folder = workspace.version_folder(version.model, version.version) / "model"
            copy = local_copy(workspace, version.model, str(version.mlflow_run))
            for file in [*folder.rglob("*"), *copy.rglob("*")]:
                # A folder, a file that the cache lacks, or a disk without hard links: it stays as it is.
                with suppress(OSError):
                    _link(file, Path(dvc.cache.local.oid_to_path(content_id(file))), drafts / "link")
            write_durably(mark, b"")


def _retired(state: ModelHistory) -> list[Version]:
    """Those that may yet answer keep copies of their own, so that a damaged one can be restored."""
    in_reach = [*state.champions[-2:], *filter(None, [state.held_version])]
    spared = {version.version for version in in_reach}
    return [version for number, version in state.versions.items() if number not in spared]


def _link(file: Path, cached: Path, draft: Path) -> None:
    """The draft lies elsewhere, since it would change the hash of the file's folder."""
    if filecmp.cmp(file, cached, shallow=False):
        draft.unlink(missing_ok=True)
        draft.hardlink_to(cached)
        draft.replace(file)
