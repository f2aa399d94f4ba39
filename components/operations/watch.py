"""What, in a workspace as it stands, gives cause for a run."""

from pathlib import Path

from ..audit.history import History
from ..cycle.policy import is_too_old, last_trained
from ..data import inbox
from ..workspace import Workspace
from .bucket_inbox import BucketInbox
from .trigger import Cause

PEOPLES_ENTRIES = {"ruling", "withdrawal", "erasure"}


class Watch:
    def __init__(self, root: Path) -> None:
        self.workspace = Workspace(root)
        self._settings = inbox.stamp_of(self.workspace.settings_file)
        self._complete: set[Cause] = set()

    def causes(self) -> set[Cause]:
        if (stamp := inbox.stamp_of(self.workspace.settings_file)) != self._settings:
            self.workspace, self._settings = Workspace(self.workspace.root), stamp
        history = self.workspace.history()
        causes = {Cause("settings", "douane.toml", stamp), *self._files(), *self.unscreened(history)}
        causes |= {
            Cause("decision", f"ledger entry {entry.number}")
            for entry in history.entries
            if entry.record.kind in PEOPLES_ENTRIES
        }
        for name, settings in self.workspace.settings.models.items():
            if is_too_old(history, last := last_trained(history, name), settings):
                causes.add(Cause("age", name, last and last.version))
        return causes

    def unscreened(self, history: History) -> set[Cause]:
        """Batches that came by `douane ingest`, or whose run did not finish."""
        models = self.workspace.settings.models
        return {Cause("batch", batch) for name in models for batch in history.unscreened(name)}

    def _files(self) -> set[Cause]:
        found = {
            path: Cause("file", path.name, inbox.stamp_of(path))
            for path in inbox.deliveries(self.workspace.inbox)
        }
        # Finding out who writes to a file is costly, so a file that stays is asked about once.
        self._complete &= set(found.values())
        unknown = [path for path, cause in found.items() if cause not in self._complete]
        self._complete |= {found[path] for path in inbox.complete(unknown)}
        in_bucket = BucketInbox(self.workspace).deliveries()
        return self._complete | {Cause("file", item.name, item.tag) for item in in_bucket}
