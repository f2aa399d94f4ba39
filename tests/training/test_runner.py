import time
from dataclasses import replace

import pytest
import torch

from douane.components.errors import UnavailableError
from douane.components.families.base import Context
from douane.components.training import runner
from douane.components.training.runner import train
from tests.training.lessons import PLAN, Halves, prune


@pytest.fixture
def context(tmp_path):
    return Context(scratch=tmp_path / "scratch", cache=tmp_path / "cache", accelerator="cpu")


def same_weights(one, other):
    return all(torch.equal(a, b) for a, b in zip(one.parameters(), other.parameters(), strict=True))


def test_it_learns_silently_and_writes_only_to_scratch(context, tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    curve = {}
    outcome = train(Halves(), PLAN, replace(context, report=curve.__setitem__))
    assert outcome.score > 0.9
    assert outcome.steps == {"halves": 60}
    assert list(curve) == list(range(20))
    assert [point for point, metrics in curve.items() if "validation_accuracy" in metrics] == [4, 9, 14, 19]
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert [path.name for path in tmp_path.iterdir()] == ["scratch"]


def test_a_fit_cut_by_the_clock_is_repeated_exactly_from_its_steps(context, tmp_path):
    long = replace(PLAN, epochs=1e5, patience=9)
    first, second = Halves(), Halves()
    outcome = train(first, long, replace(context, deadline=time.time() + 1))
    assert outcome.steps["halves"] < long.steps
    again = train(second, long, replace(context, scratch=tmp_path / "again", steps=outcome.steps, deadline=0))
    assert again == outcome
    assert same_weights(first, second)


def test_an_interrupted_fit_resumes_to_the_same_weights(context, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "CHECKPOINT_SECONDS", 0)
    whole, resumed, points = Halves(), Halves(), []
    train(whole, PLAN, replace(context, scratch=tmp_path / "whole"))

    with pytest.raises(TimeoutError):
        train(Halves(), PLAN, replace(context, report=prune))
    train(resumed, PLAN, replace(context, report=lambda point, metrics: points.append(point)))
    assert points == list(range(12, 20))
    assert same_weights(whole, resumed)


def test_a_finished_stage_is_not_trained_again_unless_its_plan_changed(context):
    first, second, third = Halves(), Halves(), Halves()
    assert train(first, PLAN, context) == train(second, PLAN, context)
    assert same_weights(first, second)
    assert second.batches == 0
    train(third, replace(PLAN, epochs=1), context)
    assert third.batches == 10


def test_it_stops_early_and_keeps_the_best_weights(context):
    lesson = Halves(scores=[0.5, 0.9, 0.8, 0.7, 1.0])
    outcome = train(lesson, replace(PLAN, checks=10, patience=2), context)
    assert outcome.score == 0.9
    assert lesson.batches < 30
    assert torch.equal(lesson.layers[1].weight, lesson.checked[1])


@pytest.mark.integration
def test_two_devices_train_one_model(context):
    lesson, points = Halves(), []
    train(lesson, PLAN, replace(context, devices=2, report=lambda point, metrics: points.append(point)))
    assert lesson.validate() > 0.9
    assert len(points) == 20


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named(context):
    with pytest.raises(UnavailableError, match="'cuda'"):
        train(Halves(), PLAN, replace(context, accelerator="cuda"))
