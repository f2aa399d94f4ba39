"""Which delivered files are complete."""

import time
from collections.abc import Sequence
from pathlib import Path

QUIET_SECONDS = 2.0
UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp", ".download")
# Photos and videos may lie beside the tables that name them.
PHOTOS = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic")
VIDEOS = (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".mpg", ".mpeg", ".flv", ".wmv", ".3gp")


def is_delivery(name: str) -> bool:
    """False if a file's name says that it is no batch."""
    ignored = (*UNFINISHED, *PHOTOS, *VIDEOS, "thumbs.db", "desktop.ini")
    return bool(name) and not name.startswith((".", "~$")) and not name.lower().endswith(ignored)


def deliveries(inbox: Path) -> list[Path]:
    """The delivered files in the inbox, oldest first."""
    found = [
        (stamp, path)
        for path in inbox.glob("*")
        if is_delivery(path.name) and path.is_file() and (stamp := stamp_of(path))
    ]
    return [path for _, path in sorted(found, key=lambda pair: (pair[0][0], pair[1].name))]


def stamp_of(path: Path) -> tuple[float, int] | None:
    """A file's time and size, which change while it is written. None if it is gone."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime, status.st_size


def complete(paths: Sequence[Path]) -> list[Path]:
    """Those files that nobody has open for writing and that have stopped changing. It may wait to see."""
    before = {path: stamp for path in paths if (stamp := stamp_of(path))}
    if not before:
        return []
    youngest = max(modified for modified, _ in before.values())
    time.sleep(min(max(youngest + QUIET_SECONDS - time.time(), 0), QUIET_SECONDS))
    written = _open_for_writing()
    return [path for path in before if stamp_of(path) == before[path] and str(path.resolve()) not in written]


def _open_for_writing() -> set[str]:
    import psutil

    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r"  # Only Linux tells the mode.
    }
