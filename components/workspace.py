"""A workspace: the folder that holds one team's settings, data, models and ledger."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from .audit.history import History
from .audit.ledger import Ledger
from .audit.records import Batch
from .errors import InputError, nearest
from .locks import lock
from .settings import Settings


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.settings_file = self.root / "douane.toml"
        self.inbox = self.root / "inbox"
        self.quarantine = self.root / "quarantine"
        self.state = self.root / ".douane"
        """Locks, caches and the signing key: nothing here goes to git or to a remote."""
        if not self.settings_file.is_file():
            raise InputError(
                f"{self.root} is not a workspace: it has no douane.toml. "
                "Name one with -C DIR, or make one with `douane init`."
            )
        self.ledger = Ledger(self.root / "ledger.jsonl", self.state)

    @cached_property
    def settings(self) -> Settings:
        return Settings.read(self.settings_file)

    def history(self) -> History:
        return History(self.ledger.read())

    def edited_files(self) -> list[Path]:
        """What people write here, and so what git and the backups keep beside the ledger."""
        added = [*self.root.glob("taxonomies/*"), *self.root.glob("templates/**/*")]
        return [self.settings_file, self.root / ".gitignore", *filter(Path.is_file, added)]

    def model_name(self, name: str | None) -> str:
        """Check a model's name. None stands for the only model."""
        names = list(self.settings.models)
        if name is None and len(names) > 1:
            raise InputError(
                f"This workspace has several models. Add --model with one of: {', '.join(names)}."
            )
        if name is not None and name not in names:
            raise InputError(f"No model is named {name!r}. {nearest(name, names)}")
        return name or names[0]

    def model_names(self, name: str | None) -> list[str]:
        """None stands for every model."""
        return [self.model_name(name)] if name else list(self.settings.models)

    def batch_folder(self, batch: str) -> Path:
        return self.root / "data" / batch

    def reading_folder(self, batch: Batch) -> Path:
        return self.batch_folder(batch.batch) / batch.reading_sha256[:12]

    def original(self, batch: Batch) -> Path:
        return self.batch_folder(batch.batch) / "original" / batch.file

    def taxonomy_source(self, taxonomy: str) -> str | Path:
        return taxonomy if taxonomy == "hs" else self.root / taxonomy

    def version_folder(self, model: str, version: int) -> Path:
        """Holds `model`, which answers, and `evidence`, which says why it was or was not promoted."""
        return self.root / "models" / model / str(version)

    def screening_folder(self, model: str, batch: str) -> Path:
        return self.root / "screenings" / model / batch

    @contextmanager
    def alone(self, job: str) -> Iterator[Path]:
        """Wait until no other process does this job. Yields an empty folder for its drafts."""
        drafts = self.state / "drafts" / job
        with lock(self.state / "locks" / job, waiting=f"Waiting for another process to finish: {job}"):
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir(parents=True)
            try:
                yield drafts
            finally:
                shutil.rmtree(drafts, ignore_errors=True)
