"""Fits on the Ray cluster that RAY_ADDRESS names, each as a Prefect task."""

import contextvars
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from ..components.errors import InputError
from ..components.settings import TrainingSettings
from ..components.training.errands import Away, run_errand
from ..components.training.search import Bench

QUEUE_SECONDS = 600
"""How long, beyond twice the budget, a fit may take to find a worker and come back."""


@task(name="fit", cache_policy=NO_CACHE, persist_result=False)
def fit(parcel: bytes) -> bytes:
    return run_errand(parcel)


@contextmanager
def open_bench(training: TrainingSettings, budget: float) -> Iterator[Bench]:
    """Call it in the flow itself: prefect-ray would send a calling task's arguments to the workers."""
    if not (address := os.environ.get("RAY_ADDRESS")):
        yield Bench()
        return
    try:
        import ray
        from prefect_ray import RayTaskRunner
        from prefect_ray.context import remote_options
    except ImportError as error:
        raise InputError(
            "RAY_ADDRESS is set, but Ray is not installed. Install douane's `team` extra."
        ) from error

    # Connected here, since the runner would start a cluster of its own for the address `auto`.
    with ray.init(address, logging_level=logging.ERROR, log_to_driver=False), RayTaskRunner() as runner:
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        needs, slots = share_of([node["Resources"] for node in nodes if node["Alive"]], training)
        with remote_options(**needs):
            in_flow = contextvars.copy_context()

        def send(parcel: bytes) -> bytes:
            future = in_flow.copy().run(runner.submit, fit, {"parcel": parcel})
            reply: bytes = future.result(timeout=2 * budget + QUEUE_SECONDS)
            return reply

        yield Away(send, slots)


def share_of(nodes: list[dict[str, float]], training: TrainingSettings) -> tuple[dict[str, Any], int]:
    """What one fit asks for, and how many can run at once. A fit uses every core that it is given."""
    any_gpu = any(node.get("GPU") for node in nodes)
    on_gpu = training.accelerator in ("gpu", "cuda") or (training.accelerator == "auto" and any_gpu)
    gpus = training.devices if on_gpu else 0
    able = [node for node in nodes if node.get("CPU") and node.get("GPU", 0) >= gpus]
    fits = [int(node["GPU"] // gpus) if gpus else 1 for node in able]
    # With no such node yet, an autoscaler may add one.
    cores = min((max(node["CPU"] // count, 1) for node, count in zip(able, fits, strict=True)), default=1)
    return {"num_cpus": cores, "num_gpus": gpus}, max(sum(fits), 1)
