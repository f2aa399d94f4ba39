"""An S3 prefix as a second inbox. An object is deleted there only once it is recorded and backed up."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ..data.batches import REPORT, Receipt, ingest
from ..data.inbox import PHOTOS, is_delivery
from ..data.readers.limits import check_limit
from ..errors import InputError
from ..files import replacing, write_durably
from ..reports.pages import render
from ..workspace import Workspace
from .storage import s3


class Delivery(NamedTuple):
    modified: float
    name: str
    size: int
    tag: str


class BucketInbox:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.prefix = (workspace.settings.operations.inbox or "").removeprefix("s3://")

    def _listed(self, objects: Sequence[dict[str, Any]]) -> list[Delivery]:
        return sorted(
            Delivery(
                item["LastModified"].timestamp(),
                item["name"].removeprefix(f"{self.prefix}/"),
                item["size"],
                item["ETag"],
            )
            for item in objects
            if item["type"] == "file"
        )

    def deliveries(self) -> list[Delivery]:
        """Oldest first. S3 shows an object only when it is complete."""
        if not self.prefix:
            return []
        try:
            found = self._listed(s3().ls(self.prefix, detail=True))
        except FileNotFoundError:
            # An empty prefix does not exist, as far as S3 is concerned.
            if not s3().exists(bucket := self.prefix.partition("/")[0]):
                raise InputError(f"There is no bucket {bucket!r}. Check `inbox` in douane.toml.") from None
            return []
        return [item for item in found if "/" not in item.name and is_delivery(item.name)]

    def ingest(self, deliveries: Sequence[Delivery]) -> list[Receipt]:
        if not deliveries:
            return []
        mirror, receipts = self.workspace.state / "bucket-inbox", []
        if any(model.files for model in self.workspace.settings.models.values()):
            self._mirror_photos(mirror)
        for item in deliveries:
            try:
                check_limit(item.name, item.size, "bytes")
            except InputError as error:
                receipts.append(self._refuse(item, str(error)))
                continue
            self._download(item, mirror / item.name)
            try:
                receipts += ingest(self.workspace, [mirror / item.name])
            finally:
                (mirror / item.name).unlink()
        return receipts

    def remove(self, deliveries: Sequence[Delivery]) -> None:
        """Leaves an object that its sender has replaced in the meantime."""
        for item in set(deliveries) & set(self.deliveries() if deliveries else ()):
            s3().rm_file(f"{self.prefix}/{item.name}")

    def _download(self, item: Delivery, target: Path) -> None:
        with replacing(target) as draft:
            s3().get_file(f"{self.prefix}/{item.name}", str(draft))
            # It is complete, so it is dated such that nothing waits for it to stop changing.
            os.utime(draft, (item.modified - 60,) * 2)

    def _mirror_photos(self, mirror: Path) -> None:
        for item in self._listed(list(s3().find(self.prefix, detail=True).values())):
            target = mirror / item.name
            if not item.name.lower().endswith(PHOTOS) or not target.resolve().is_relative_to(mirror):
                continue
            if not target.exists() or abs(target.stat().st_mtime - (item.modified - 60)) > 1e-3:
                self._download(item, target)

    def _refuse(self, item: Delivery, reason: str) -> Receipt:
        """An oversized object is never fetched. It moves aside within the bucket."""
        name = f"{item.modified:.0f}-{item.name}"
        s3().cp_file(f"{self.prefix}/{item.name}", kept := f"{self.prefix}/quarantine/{name}")
        reason += f" It is now s3://{kept}."
        page = render("quarantine", file=name, reason=reason, count=0, rows=pl.DataFrame())
        write_durably(report := self.workspace.quarantine / f"{name}{REPORT}", page.encode())
        return Receipt(item.name, None, "quarantined", reason=reason, report=str(report))
