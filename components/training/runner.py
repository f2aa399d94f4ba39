"""The one Lightning runner. Importing it takes seconds, so families do that inside `fit`.

A family wraps its network in a `Lesson`, describes one stage of training in a `Plan`, and calls `train`.
"""

import logging
import math
import signal
import time
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import lightning
import numpy as np
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.utilities.exceptions import (  # type: ignore[attr-defined]
    MisconfigurationException,
    SIGTERMException,
)
from numpy.typing import NDArray

from ..errors import UnavailableError
from ..families.base import Context
from ..files import hash_value
from .checkpoints import Checkpoint, Progress
from .hardware import has_bf16
from .schedule import Schedule, recorded_moves

CURVE_POINTS = 20
"""Points on a stage's curves, evenly spread over its schedule, so that trials can be compared."""
CHECKPOINT_SECONDS = 60.0


class Lesson(torch.nn.Module, ABC):
    """A network with its training rows. It builds its own batches, on the device of its parameters."""

    @abstractmethod
    def loss(self, rows: NDArray[np.int64]) -> torch.Tensor:
        """The mean loss of the training rows at these positions. Draw random numbers from torch alone."""

    def prepare(self) -> None:
        """Set starting weights that take a pass over data. Runs on the device, without gradients."""

    def validate(self) -> float | None:
        """A score on the validation rows, higher being better. None if there are no such rows."""
        return None


@dataclass(frozen=True)
class Plan:
    """One stage of training: AdamW, a linear warm-up, then cosine annealing."""

    name: str
    """Unique within a fit. It names the checkpoint, the loss curve and the entries in the provenance."""
    rows: int
    epochs: float
    """At most. The schedule is shortened to end by the context's deadline."""
    batch_size: int
    learning_rate: float
    learning_rates: Mapping[str, float] = field(default_factory=dict)
    """Other peak rates, for the parameters whose names contain these keys. The first match counts."""
    weight_decay: float = 0.01
    warmup: float = 0.06
    checks: int = 4
    """How often to validate, up to CURVE_POINTS. The last check follows the last step."""
    patience: int = 2
    """Stop after this many checks in a row that are worse than the best."""
    metric: str = "validation_accuracy"
    """The name under which `Lesson.validate` is reported."""
    bf16: bool = True
    """Where the hardware has it. Very small networks are quicker without."""

    @property
    def steps(self) -> int:
        return math.ceil(self.epochs * math.ceil(self.rows / self.batch_size))


class Outcome(NamedTuple):
    steps: dict[str, int]
    """To add to `Provenance.steps`."""
    score: float | None
    """The validation score of the weights that were kept."""


def train(lesson: Lesson, plan: Plan, context: Context) -> Outcome:
    """Train until the plan, the patience or the time ends, resuming from a checkpoint if there is one.

    The lesson is left on the CPU, in evaluation mode, with its best weights. Seed torch before building it.
    """
    stage = _Stage(lesson, plan, context)
    if not stage.state.finished and not stage.state.schedule.done:
        with _quiet():
            trainer = _trainer(plan, context)
            # Several devices mean several processes, which can report only through the checkpoint.
            if trainer.world_size == 1:
                stage.report, stage.show_progress = context.report, context.progress
            try:
                trainer.fit(stage)
            except SIGTERMException:
                # Lightning would exit with status 0. The former handler is back by now.
                signal.raise_signal(signal.SIGTERM)
                raise
        if trainer.world_size > 1:
            stage.restore()
            for point, metrics in stage.state.curve:
                context.report(point, metrics)
    lesson.cpu().eval().zero_grad()
    return Outcome(stage.state.schedule.record(plan.name), stage.state.best_score)


def _trainer(plan: Plan, context: Context) -> lightning.Trainer:
    try:
        return lightning.Trainer(
            accelerator=context.accelerator,
            devices=context.devices,
            # Plain "ddp" would run the whole command again in each process.
            strategy="auto" if context.devices == 1 else "ddp_spawn_find_unused_parameters_true",
            plugins=[LightningEnvironment()],
            precision="bf16-mixed" if plan.bf16 and has_bf16(context.accelerator) else "32-true",
            max_epochs=1,
            default_root_dir=context.scratch,
            barebones=True,
        )
    except MisconfigurationException as error:
        wanted = f"{context.devices} device(s) of the kind {context.accelerator!r}"
        raise UnavailableError(f"Cannot train on {wanted}: {error}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    names = ("lightning", "lightning.pytorch", "lightning.fabric")
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for logger in levels:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)


class _Stage(lightning.LightningModule):
    """The whole stage is one epoch to Lightning. Batches and dropout depend only on the seed and the step."""

    report: Callable[[int, Mapping[str, float]], None] | None = None
    show_progress: Callable[[float], None] | None = None

    def __init__(self, lesson: Lesson, plan: Plan, context: Context) -> None:
        super().__init__()
        self.lesson, self.plan, self.seed, self.deadline = (
            lesson.train(),
            plan,
            context.seed,
            context.deadline,
        )
        self.replay = None if context.steps is None else recorded_moves(context.steps, plan.name)
        self.path = context.scratch / f"{plan.name}.checkpoint"
        shapes = {name: tensor.shape for name, tensor in lesson.state_dict().items()}
        recipe = hash_value([asdict(plan), self.seed, shapes, self.replay])
        self.state = Progress(recipe=recipe, schedule=Schedule(end=plan.steps))
        self.best_weights: dict[str, torch.Tensor] = {}
        self.moments: dict[int, dict[str, Any]] = {}
        self.losses: list[torch.Tensor] = []
        self.step_seconds: deque[float] = deque(maxlen=100)
        self.check_seconds = 0.0
        self.restore()

    def restore(self) -> None:
        if checkpoint := Checkpoint.read(self.path, self.state.recipe):
            self.state, weights, self.best_weights, self.moments = checkpoint
            self.lesson.load_state_dict(weights)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        plan = self.plan
        groups: dict[tuple[float, float], list[torch.Tensor]] = {}
        for name, parameter in self.lesson.named_parameters():
            if parameter.requires_grad:
                rates = (rate for key, rate in plan.learning_rates.items() if key in name)
                decay = plan.weight_decay if parameter.ndim > 1 else 0
                groups.setdefault((next(rates, plan.learning_rate), decay), []).append(parameter)
        self.adam = torch.optim.AdamW(
            [
                {"params": group, "peak": peak, "weight_decay": decay}
                for (peak, decay), group in groups.items()
            ],
            fused=True,
        )
        self.adam.load_state_dict(self.adam.state_dict() | {"state": self.moments})
        return self.adam

    def train_dataloader(self) -> Iterator[NDArray[np.int64]]:
        plan = self.plan
        per_epoch = math.ceil(plan.rows / plan.batch_size)
        first_epoch, skipped = divmod(self.state.schedule.step, per_epoch)
        for epoch in range(first_epoch, math.ceil(plan.epochs) + 1):
            order = np.random.default_rng([self.seed, epoch, *plan.name.encode()]).permutation(plan.rows)
            for rows in np.array_split(order, per_epoch)[skipped:]:
                share = rows[self.global_rank :: self.trainer.world_size]
                yield share if len(share) else rows
            skipped = 0

    def on_train_start(self) -> None:
        if self.state.schedule.step == 0:
            with self._evaluating():
                self.lesson.prepare()
        self.last_step = self.last_checkpoint = time.time()

    def training_step(self, rows: NDArray[np.int64]) -> torch.Tensor:
        schedule = self.state.schedule
        torch.manual_seed(hash((self.seed, schedule.step, self.global_rank)))
        for group in self.adam.param_groups:
            group["lr"] = group["peak"] * schedule.rate(self.plan.warmup)
        loss = self.lesson.loss(rows)
        self.losses.append(loss.detach())
        return loss

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        schedule = self.state.schedule
        self.step_seconds.append(time.time() - self.last_step)
        before = self._point()
        schedule.advance()
        schedule.move_end(self.trainer.strategy.broadcast(self._next_end()))
        if (point := self._point()) > before:
            checks = self.plan.checks
            self._add_point(point, check=point * checks // CURVE_POINTS > before * checks // CURVE_POINTS)
        if schedule.done or self.state.checks_since_best >= self.plan.patience:
            self._finish()
        elif time.time() - self.last_checkpoint >= CHECKPOINT_SECONDS:
            self._save(self.adam.state_dict()["state"])
        self.last_step = time.time()

    def _point(self) -> int:
        schedule = self.state.schedule
        return CURVE_POINTS if schedule.done else int(schedule.phase * CURVE_POINTS)

    def _next_end(self) -> int:
        schedule = self.state.schedule
        if self.replay is not None:
            return self.replay.get(schedule.step, schedule.end)
        checks_left = math.ceil(self.plan.checks * (1 - schedule.phase))
        seconds = self.deadline - time.time() - checks_left * self.check_seconds
        # The first steps are slow, while kernels are compiled and memory is found.
        if schedule.done or (len(self.step_seconds) < 4 and seconds > 0):
            return schedule.end
        usual = sorted(self.step_seconds)[:-1] or [math.inf]
        return schedule.end_for(seconds * len(usual) / sum(usual), self.plan.steps)

    def _add_point(self, point: int, check: bool) -> None:
        metrics = {f"{self.plan.name}_loss": float(torch.stack(self.losses).mean())}
        self.losses.clear()
        if check and (score := self._check()) is not None:
            metrics[self.plan.metric] = score
        self.state.curve.append((point - 1, metrics))
        if self.report and self.show_progress:
            self.report(point - 1, metrics)
            self.show_progress(point / CURVE_POINTS)

    def _check(self) -> float | None:
        started, state = time.time(), self.state
        with self._evaluating():
            score = self.trainer.strategy.broadcast(self.lesson.validate())
        if score is not None and (state.best_score is None or score >= state.best_score):
            state.best_score, state.checks_since_best = score, 0
            self.best_weights = {name: tensor.clone() for name, tensor in self.lesson.state_dict().items()}
        elif score is not None:
            state.checks_since_best += 1
        self.check_seconds = time.time() - started
        return score

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.lesson.eval()
        with torch.no_grad(), self.trainer.precision_plugin.forward_context():
            yield
        self.lesson.train()

    def _finish(self) -> None:
        if self.best_weights:
            self.lesson.load_state_dict(self.best_weights)
        self.best_weights, self.state.finished = {}, True
        self._save({})
        self.trainer.should_stop = True

    def _save(self, moments: dict[int, dict[str, Any]]) -> None:
        if self.trainer.is_global_zero:
            Checkpoint(self.state, self.lesson.state_dict(), self.best_weights, moments).write(self.path)
        self.last_checkpoint = time.time()
