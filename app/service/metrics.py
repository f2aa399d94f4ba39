"""What Prometheus scrapes. No label takes its value from a request."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from .champions import Seat
from .questions import Row

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self, seats: Iterable[Seat], in_progress: Callable[[], float]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "douane_request_seconds",
            "Time to answer or refuse a request.",
            ["path", "status"],
            buckets=SECONDS,
            registry=registry,
        )
        self.batches = Histogram(
            "douane_batch_requests",
            "Requests answered together.",
            buckets=(1, 4, 16, 64, 256),
            registry=registry,
        )
        self._rows = Counter(
            "douane_predictions", "Rows answered.", ["model", "version", "status"], registry=registry
        )
        Gauge("douane_queue_requests", "Requests in progress.", registry=registry).set_function(in_progress)
        self._version = Gauge(
            "douane_model_version", "The version in service; 0 for none.", ["model"], registry=registry
        )
        self._problem = Gauge(
            "douane_model_problem",
            "1 while the champion is refused or the ledger cannot be read.",
            ["model"],
            registry=registry,
        )
        for seat in seats:
            self._watch(seat)

    def _watch(self, seat: Seat) -> None:
        self._version.labels(seat.name).set_function(lambda: got.record.version if (got := seat.sound) else 0)
        self._problem.labels(seat.name).set_function(lambda: bool(seat.refused or seat.follower.problem))

    def count(self, model: str, version: int, predictions: Iterable[Row]) -> None:
        for status, rows in Tally(prediction["status"] for prediction in predictions).items():
            self._rows.labels(model, version, status).inc(rows)
