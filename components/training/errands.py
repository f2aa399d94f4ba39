"""Fits on machines that share no disk with this one. All that a fit needs travels in one ZIP, and back.

A worker only computes: it is given neither the holdout, nor the ledger, nor a way into MLflow or S3.
"""

import io
import math
import shutil
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import optuna
import polars as pl
from pydantic import BaseModel

from ..audit.environment import source_digest
from ..errors import DouaneError
from ..families import Context, Dataset, Family, find_family
from ..files import settle
from ..settings import FILES
from .search import Bench, Result, fit_once, load_fitted, save_fitted


class Errand(BaseModel):
    source: str
    """The digest of the sender's code, which is what the ledger will record."""
    family: str
    settings: dict[str, Any] | None
    """None asks for the final model, from the one that comes along."""
    seconds: float | None
    """Counted from the start of the fit, since clocks differ and workers have queues."""
    task: str
    seed: int
    accelerator: str
    devices: int
    parent_groups: frozenset[int]


class Reply(BaseModel):
    result: Result | None = None
    curves: list[tuple[int, dict[str, float]]] = []
    model_config = {"ser_json_inf_nan": "constants"}


class Away(Bench):
    def __init__(self, send: Callable[[bytes], bytes], slots: int) -> None:
        """`send` has `run_errand` called somewhere, and returns what it did."""
        self.send, self.slots = send, slots

    def fit(self, name: str, settings: Mapping[str, Any], dataset: Dataset, context: Context) -> Result:
        models = {f"members/{other}": model for other, model in context.members.items()}
        models = models if find_family(name).combines else {}
        models |= {"parent": context.parent} if context.parent else {}
        reply = self._run(name, dict(settings), models, dataset, context)
        for step, metrics in reply.curves:
            with suppress(optuna.TrialPruned):  # Too late to save anything.
                context.report(step, metrics)
        assert reply.result
        return reply.result

    def finish(self, name: str, model: Family[Any], dataset: Dataset, context: Context) -> Family[Any]:
        self._run(name, None, {"winner": model}, dataset, context)
        return load_fitted(name, context.scratch)

    def _run(
        self,
        name: str,
        settings: dict[str, Any] | None,
        models: Mapping[str, Family[Any]],
        dataset: Dataset,
        context: Context,
    ) -> Reply:
        errand = Errand(
            source=source_digest(),
            family=name,
            settings=settings,
            seconds=None if context.deadline == math.inf else context.seconds_left(),
            **{
                field: getattr(context, field)
                for field in ("task", "seed", "accelerator", "devices", "parent_groups")
            },
        )
        context.scratch.mkdir(parents=True, exist_ok=True)
        with _folder(context.scratch) as folder:
            (folder / "errand.json").write_text(errand.model_dump_json())
            _write_dataset(dataset, folder)
            for place, model in models.items():
                save_fitted(model, folder / place)
            parcel = _packed(folder)
        with _folder(context.scratch, self.send(parcel)) as folder:
            for made in ("fitted", "figures"):
                if (folder / made).exists():
                    settle(folder / made, context.scratch / made)
            return Reply.model_validate_json((folder / "reply.json").read_bytes())


def run_errand(parcel: bytes) -> bytes:
    """The worker's side. It leaves no row on its disk."""
    with _folder(None, parcel) as folder, _folder(None) as out:
        errand, reply = Errand.model_validate_json((folder / "errand.json").read_bytes()), Reply()
        if errand.source != source_digest():
            raise DouaneError("A Ray worker has another version of douane. Install the same one everywhere.")
        name, dataset = errand.family, _read_dataset(folder)
        context = Context(
            scratch=folder / "scratch",
            cache=folder / "cache",
            deadline=math.inf if errand.seconds is None else time.time() + errand.seconds,
            parent=load_fitted(name, folder / "parent") if (folder / "parent").exists() else None,
            members={path.name: load_fitted(path.name, path) for path in _members(folder)},
            report=lambda step, metrics: reply.curves.append((step, dict(metrics))),
            **errand.model_dump(include={"task", "seed", "accelerator", "devices", "parent_groups"}),
        )
        context.cache.mkdir()
        context.scratch.mkdir()
        if errand.settings is None:
            save_fitted(load_fitted(name, folder / "winner").finish(dataset, context), context.scratch)
        else:
            reply.result = fit_once(name, errand.settings, dataset, context)
        for made in (context.scratch / "fitted", context.figures):
            made.rename(out / made.name)
        (out / "reply.json").write_text(reply.model_dump_json())
        return _packed(out)


def _members(folder: Path) -> list[Path]:
    """Cheapest first, as they would have been fitted on one machine."""
    return sorted(folder.glob("members/*"), key=lambda path: (find_family(path.name).cost, path.name))


def _write_dataset(dataset: Dataset, folder: Path) -> None:
    (folder / "photos").mkdir()
    for field in fields(dataset):
        table: pl.DataFrame = getattr(dataset, field.name)
        for source in set(FILES) & set(table.columns):
            # A stored file is named by its SHA-256, so names cannot clash.
            for photo in table[source].drop_nulls().unique():
                shutil.copyfile(photo, folder / "photos" / Path(photo).name)
            table = table.with_columns(pl.col(source).str.split("/").list.last())
        table.write_parquet(folder / f"{field.name}.parquet")


def _read_dataset(folder: Path) -> Dataset:
    tables = [pl.read_parquet(folder / f"{field.name}.parquet", glob=False) for field in fields(Dataset)]
    here = (f"{folder}/photos/" + pl.selectors.by_name(FILES, require_all=False)).name.keep()
    return Dataset(*(table.with_columns(here) for table in tables))


@contextmanager
def _folder(within: Path | None, parcel: bytes | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="douane-", dir=within) as folder:
        if parcel:
            zipfile.ZipFile(io.BytesIO(parcel)).extractall(folder)
        yield Path(folder)


def _packed(folder: Path) -> bytes:
    with io.BytesIO() as parcel:
        with zipfile.ZipFile(parcel, "w", strict_timestamps=False) as archive:
            for path in folder.rglob("*"):
                archive.write(path, path.relative_to(folder))
        return parcel.getvalue()
