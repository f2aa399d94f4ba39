"""Tasks: the kinds of question that a model can answer."""

from .base import Task
from .classify import Classify
from .match import Match
from .read import Read

__all__ = ["TASKS", "Task"]

TASKS: dict[str, Task] = {"classify": Classify(), "match": Match(), "read": Read()}
