"""The models in service, kept in step with the ledger."""

import threading
import time
from dataclasses import dataclass
from functools import cached_property

from ...components.audit.history import History
from ...components.audit.records import Version
from ...components.errors import DouaneError, InputError
from ...components.progress import say
from ...components.reports.wording import wording
from ...components.serving.answers import Answerer, load_model
from ...components.workspace import Workspace
from .options import Refusal

RETRY_SECONDS = 5


class Follower:
    """The workspace's history, read again only when the ledger's file has changed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.problem: str | None = None
        self._lock = threading.Lock()
        self._stamp, self._history = self._file_stamp(), workspace.history()

    def _file_stamp(self) -> tuple[int, ...]:
        try:
            file = self.workspace.ledger.path.stat()
        except OSError:
            return ()
        return file.st_ino, file.st_size, file.st_mtime_ns

    def history(self) -> History:
        """While the ledger is damaged nothing can be committed to it, so the last sound reading stands."""
        with self._lock:
            if (stamp := self._file_stamp()) != self._stamp or self.problem:
                try:
                    self._stamp, self._history, self.problem = stamp, self.workspace.history(), None
                except (DouaneError, OSError) as error:
                    if not self.problem:
                        say(f"Going on with the champions as they were. {error}")
                    self.problem = str(error)
            return self._history


@dataclass(frozen=True)
class Loaded:
    record: Version
    answerer: Answerer
    follower: Follower

    @cached_property
    def wording(self) -> dict[str, str]:
        return wording(self.follower.workspace, self.follower.history(), self.record)


class Seat:
    """One model's place in the service."""

    def __init__(self, follower: Follower, name: str) -> None:
        self.follower, self.name = follower, name
        self._loading = threading.Lock()
        self._refused: tuple[Version, float] | None = None
        champion = follower.history().models[name].champion
        self._loaded = self._load(champion) if champion else None

    def _load(self, version: Version) -> Loaded:
        answerer = Answerer(load_model(self.follower.workspace, version), version.version)
        answerer.warm_up()
        say(f"{self.name}: version {version.version} ({version.family}) is in service.")
        return Loaded(version, answerer, self.follower)

    @property
    def sound(self) -> Loaded | None:
        """A champion may answer while its successor loads. One that was rolled back may not."""
        loaded = self._loaded
        state = self.follower.history().models[self.name]
        if not loaded or all(old.version != loaded.record.version for old in state.champions):
            return None
        loaded.answerer.model.editions = state.editions
        return loaded

    @property
    def refused(self) -> int | None:
        """The champion's number, if it could not be loaded."""
        return self._refused[0].version if self._refused else None

    def follow(self) -> None:
        """Load the ledger's champion, unless it is in service or has just been refused."""
        with self._loading:
            champion = self.follower.history().models[self.name].champion
            refused, retry_at = self._refused or (None, 0)
            if not champion or (self._loaded and self._loaded.record == champion):
                self._refused = None
            elif champion != refused or time.monotonic() > retry_at:
                try:
                    self._loaded, self._refused = self._load(champion), None
                except Exception as error:
                    if champion != refused:
                        say(f"{self.name}: version {champion.version} is refused. {error}")
                    self._refused = champion, time.monotonic() + RETRY_SECONDS

    def current(self) -> Loaded:
        """The version that may answer now. After a rollback, this waits for the restored one."""
        while not (loaded := self.sound):
            self.follow()
            try:
                champion = self.follower.history().champion(self.name)
            except InputError as error:
                raise Refusal(503, str(error)) from error
            if self.refused == champion.version and not self.sound:
                raise Refusal(
                    503,
                    f"Version {champion.version} of {self.name} is refused: its files are not those in the "
                    "ledger, or do not load. The service's log says how to mend it.",
                )
        return loaded
