"""A lesson in a module of its own, where the processes of a fit on several devices can import it."""

import torch

from douane.components.training.runner import Lesson, Plan

PLAN = Plan("halves", rows=200, epochs=6, batch_size=20, learning_rate=0.05, patience=4)


def prune(point, metrics):
    """A report that interrupts the fit after its middle."""
    if point == 12:
        raise TimeoutError


class Halves(Lesson):
    """Which side of a line a point lies on."""

    def __init__(self, scores=None):
        super().__init__()
        torch.manual_seed(0)
        self.register_buffer("points", torch.randn(300, 2))
        self.register_buffer("sides", (self.points.sum(1) > 0).long())
        self.layers = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(2, 2))
        self.scores, self.checked, self.batches = scores, [], 0

    def loss(self, rows):
        self.batches += 1
        return torch.nn.functional.cross_entropy(self.layers(self.points[rows]), self.sides[rows])

    def validate(self):
        self.checked.append(self.layers[1].weight.clone())
        if self.scores:
            return self.scores.pop(0)
        return float((self.layers(self.points[200:]).argmax(1) == self.sides[200:]).float().mean())
