"""OpenLineage as a view of the ledger: a run for each accepted batch and for each trained version."""

import logging
import os
import uuid
from collections.abc import Iterator
from importlib.metadata import version as installed
from typing import TYPE_CHECKING, Any

from ..files import write_durably
from ..progress import say
from ..workspace import Workspace
from .history import History
from .ledger import Entry
from .records import Batch, Version

if TYPE_CHECKING:
    from openlineage.client.event_v2 import RunEvent

ENDPOINTS = ("OPENLINEAGE_URL", "OPENLINEAGE_CONFIG", "OPENLINEAGE__TRANSPORT")


def send_events(workspace: Workspace) -> None:
    """Send what the endpoint has not had. While it is away nothing else waits, and no event is lost."""
    if not any(value and name.startswith(ENDPOINTS) for name, value in os.environ.items()):
        return
    sent = workspace.state / "openlineage"
    with workspace.alone("openlineage"):
        history = workspace.history()
        news = history.entries[int(sent.read_text()) if sent.exists() else 0 :]
        if not (runs := [entry for entry in news if isinstance(entry.record, Batch | Version)]):
            return
        from openlineage.client.client import OpenLineageClient

        logging.getLogger("openlineage").setLevel(logging.ERROR)
        try:
            client = OpenLineageClient()
            for entry in runs:
                for event in _events(history, entry):
                    client.emit(event)
                write_durably(sent, str(entry.number).encode())
            client.close()
        except Exception as error:
            say(f"OpenLineage did not take its events; the next retrain sends them. {error}")


def _events(history: History, entry: Entry) -> Iterator["RunEvent"]:
    from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
    from openlineage.client.facet_v2 import dataset_version_dataset, tags_run

    namespace = os.environ.get("OPENLINEAGE_NAMESPACE") or f"douane-{history.entries[0].hash[:12]}"
    producer = f"pkg:pypi/douane@{installed('douane')}"
    tags, started = {"ledger_entry": str(entry.number)}, entry.at
    match record := entry.record:
        case Batch():
            job, inputs = "ingest", {f"files/{record.file}": record.sha256}
            output, sha256 = f"batches/{record.batch}", record.sha256
        case Version():
            job, started = f"retrain.{record.model}", history.entries[record.as_of - 1].at
            inputs = {f"batches/{name}": history.batches[name].sha256 for name in history.snapshot_of(record)}
            output, sha256 = f"models/{record.model}", record.model_sha256
            tags |= {"version": str(record.version), "family": record.family, "decision": record.decision}

    def at(sha256: str) -> dict[str, Any]:
        return {"version": dataset_version_dataset.DatasetVersionDatasetFacet(sha256, producer=producer)}

    facet = tags_run.TagsRunFacet(
        [tags_run.TagsRunFacetFields(*tag) for tag in tags.items()], producer=producer
    )
    for state, moment in ((RunState.START, started), (RunState.COMPLETE, entry.at)):
        yield RunEvent(
            eventType=state,
            eventTime=moment.isoformat(),
            producer=producer,
            # From the entry, so that an event sent twice is of one run.
            run=Run(str(uuid.UUID(entry.hash[:32], version=4)), {"tags": facet}),
            job=Job(namespace, job),
            inputs=[InputDataset(namespace, name, facets=at(digest)) for name, digest in inputs.items()],
            outputs=[OutputDataset(namespace, output, facets=at(sha256))],
        )
