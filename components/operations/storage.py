"""A place outside the workspace: an S3 prefix, or a folder."""

import errno
import hashlib
import shutil
from pathlib import Path
from typing import Any

from ..errors import DouaneError, InputError
from ..files import replacing, write_durably
from ..locks import lock


def s3() -> Any:
    """Its endpoint and keys come from the AWS_* variables, or wherever else boto looks."""
    try:
        from s3fs import S3FileSystem
    except ImportError as error:
        raise InputError("S3 needs more packages. Install douane with its `team` extra.") from error
    return S3FileSystem(use_listings_cache=False)


class ChangedError(DouaneError):
    """Someone else has written the file since it was read."""


class Folder:
    def __init__(self, address: str) -> None:
        self.path = Path(address)

    def read(self, name: str) -> tuple[bytes, str] | None:
        """A file's content, and the tag that `swap` needs. None if there is no such file."""
        if not (self.path / name).exists():
            return None
        content = (self.path / name).read_bytes()
        return content, hashlib.sha256(content).hexdigest()

    def swap(self, name: str, content: bytes, tag: str | None) -> None:
        """Write a file, unless it has changed since it was read with `tag`."""
        with lock(self.path / ".lock"):
            now = self.read(name)
            if (now and now[1]) != tag:
                raise ChangedError(name)
            write_durably(self.path / name, content)

    def upload(self, files: dict[str, Path]) -> None:
        for name, source in files.items():
            _copy(source, self.path / name)

    def download(self, files: dict[Path, str]) -> None:
        for target, name in files.items():
            _copy(self.path / name, target)

    def delete(self, names: list[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copyfile(source, draft)


class Bucket:
    """As `Folder`."""

    def __init__(self, address: str) -> None:
        self.files, self.path = s3(), address.removeprefix("s3://")

    def read(self, name: str) -> tuple[bytes, str] | None:
        try:
            # The tag first: if the file changes in between, the swap fails, as it should.
            tag = self.files.info(f"{self.path}/{name}")["ETag"]
            return self.files.cat_file(f"{self.path}/{name}"), tag
        except FileNotFoundError:
            return None

    def swap(self, name: str, content: bytes, tag: str | None) -> None:
        bucket, key = f"{self.path}/{name}".split("/", 1)
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        try:
            self.files.call_s3("put_object", Bucket=bucket, Key=key, Body=content, **condition)
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.EEXIST) or isinstance(error, FileExistsError):
                raise ChangedError(name) from error
            raise

    def upload(self, files: dict[str, Path]) -> None:
        if files:
            self.files.put(list(map(str, files.values())), [f"{self.path}/{name}" for name in files])

    def download(self, files: dict[Path, str]) -> None:
        if files:
            self.files.get([f"{self.path}/{name}" for name in files.values()], list(map(str, files)))

    def delete(self, names: list[str]) -> None:
        if names:
            self.files.rm([f"{self.path}/{name}" for name in names])


def open_storage(address: str) -> Folder | Bucket:
    return Bucket(address) if address.startswith("s3://") else Folder(address)
