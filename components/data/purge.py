"""Deleting chosen contents from DVC's cache and remotes. `dvc gc` would also take what others keep there."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from ..errors import DouaneError
from ..faults import described
from ..workspace import Workspace
from .snapshots import open_repository, pointer_of


def content_id(path: Path) -> str:
    """The name that DVC stores a file under."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def purge_cache(workspace: Workspace, folders: Collection[Path], contents: Collection[str]) -> list[str]:
    """Pin some rewritten folders, and delete the contents that they had. Returns those that nothing uses."""
    with workspace.alone("snapshot") as drafts, open_repository(workspace, drafts) as dvc:
        if folders:
            dvc.add([str(folder) for folder in folders], relink=False)
        # The same photo may belong to a row of another batch.
        used = {found.value for group in dvc.used_objs(force=True).values() for found in group}
        doomed = [content for content in contents if content not in used]
        for content in doomed:
            Path(dvc.cache.local.oid_to_path(content)).unlink(missing_ok=True)
    return doomed


def purge_remotes(workspace: Workspace, folders: Collection[Path], contents: Collection[str]) -> None:
    failures = []
    with workspace.alone("snapshot") as drafts, open_repository(workspace, drafts) as dvc:
        for name in dvc.config["remote"] if folders else []:
            try:
                remote = dvc.cloud.get_remote_odb(name)
                # A disk that is not mounted would look like a remote that never had the rows.
                if remote.fs.protocol == "local" and not remote.fs.exists(dvc.config["remote"][name]["url"]):
                    raise FileNotFoundError("its folder is not there")
                if stored := [content for content in contents if remote.exists(content)]:
                    # First, so that the remote never lacks the other rows.
                    dvc.push([str(pointer_of(folder)) for folder in folders], remote=name)
                    remote.fs.remove([remote.oid_to_path(content) for content in stored])
            except Exception as error:
                failures.append(f"{name}: {described(error)}")
    if failures:
        raise DouaneError("; ".join(failures))
