"""Two students of one kind of field, who learn from the labels and from each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ...features.recognition import BLANK
from ...training.runner import Lesson
from .networks import Crnn, Guide, PretrainedHead, Svtr
from .settings import CertificateOcrSettings

BATCH_SIZE = 16
RIVALS = 4
"""Of the characters that no label has, this many look-alikes of each that one has are trained against."""
GUIDE_WEIGHT, CTC_WEIGHT = 0.5, 1
"""Of the two mutual losses."""


class Example(NamedTuple):
    features: NDArray[np.float16]
    """Channels x frames."""
    text: str
    cased: bool
    """Many transcripts are typed in capitals whatever is printed. Those teach both cases together."""


class Spelling:
    """The columns of the last layer that are trained, and the letters that they stand for."""

    def __init__(self, texts: Sequence[str], alphabet: list[str], head: PretrainedHead) -> None:
        written = "".join(texts)
        self.letters = ["", *sorted({" ", *written, *written.upper()})]
        self.own = np.flatnonzero([character.upper() in self.letters for character in alphabet])
        directions = head.weight / np.linalg.norm(head.weight, axis=0)
        likeness = directions[:, self.own].T @ directions
        likeness[:, self.own] = -1
        self.columns = np.concatenate([self.own, np.unique(np.argsort(-likeness)[:, :RIVALS])])
        characters = np.array(alphabet)[self.columns, None]
        self.meanings = np.array([np.char.upper(characters), characters]) == np.array(self.letters)
        """Columns x letters: first without their case, then with it."""

    def __call__(self, texts: Sequence[str]) -> Tensor:
        rows = [torch.tensor([self.letters.index(letter) for letter in text]) for text in texts]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=BLANK)


class Student(torch.nn.Module):
    def __init__(
        self, head: PretrainedHead, spelling: Spelling, channels: int, settings: CertificateOcrSettings
    ) -> None:
        super().__init__()
        width = len(head.weight)
        self.neck = Svtr(head) if settings.network == "svtr" else Crnn(channels, width)
        fresh = settings.network == "crnn"
        self.last = torch.nn.Linear(width, len(spelling.columns)) if fresh else head.layer(spelling.columns)
        self.guide = Guide(width, len(spelling.letters)) if settings.guided else None


class MutualLesson(Lesson):
    """A row, to the runner, is a whole batch of lines of about one length."""

    meanings: Tensor

    def __init__(
        self,
        head: PretrainedHead,
        spelling: Spelling,
        train: Sequence[Example],
        validation: Sequence[Example],
        settings: CertificateOcrSettings,
    ) -> None:
        super().__init__()
        self.spelling, self.dropout = spelling, settings.dropout
        self.batches, self.checks = _batches(train), _batches(validation)
        channels = len(train[0].features)
        self.students = torch.nn.ModuleList(
            Student(head, spelling, channels, settings) for _ in range(1 + settings.distillation)
        )
        self.register_buffer("meanings", torch.tensor(spelling.meanings).float())

    @property
    def graduate(self) -> Student:
        """The one that is served."""
        student = self.students[-1]
        assert isinstance(student, Student)
        return student

    def loss(self, rows: NDArray[np.int64]) -> Tensor:
        batch = self.batches[rows[0]]
        features = self._padded(batch)
        spelled = self.spelling([one.text for one in batch]).to(features.device)
        frames = torch.tensor([one.features.shape[1] for one in batch])
        lengths = torch.tensor([len(one.text) for one in batch])
        total, views = features.new_zeros(()), []
        for student in self.students:
            assert isinstance(student, Student)
            # Each sees other features, or the two would never differ.
            hidden = student.neck(functional.dropout(features, self.dropout))
            chances = self._chances(student, hidden, [one.cased for one in batch])
            ctc = functional.ctc_loss(chances.transpose(0, 1), spelled, frames, lengths, BLANK, "none", True)
            total, guessed = total + ctc.mean(), None
            if student.guide:
                start = spelled[:, : Guide.LONGEST]
                guessed = student.guide(hidden, start).log_softmax(dim=2)[start != BLANK]
                total = total + functional.nll_loss(guessed, start[start != BLANK])
            views.append((hidden, chances, guessed))
        if len(views) == 2:
            hiddens, chances, guesses = zip(*views, strict=True)
            total = total + 2 * functional.mse_loss(*hiddens) + CTC_WEIGHT * _divergence(*chances)
            total = total + (0 if guesses[0] is None else GUIDE_WEIGHT * _divergence(*guesses))
        return total

    def validate(self) -> float | None:
        right = []
        for batch in self.checks:
            hidden = self.graduate.neck(self._padded(batch))
            best = self._chances(self.graduate, hidden, [False] * len(batch)).argmax(dim=2)
            for one, letters in zip(batch, best.cpu(), strict=True):
                kept = letters[: one.features.shape[1]].unique_consecutive().tolist()
                read = "".join(self.spelling.letters[letter] for letter in kept)
                right.append(read.replace(" ", "") == one.text.upper().replace(" ", ""))
        return float(np.mean(right)) if right else None

    def _chances(self, student: Student, hidden: Tensor, cased: list[bool]) -> Tensor:
        """Each frame's log probabilities of the letters."""
        meanings = self.meanings[list(map(int, cased))]
        chances: Tensor = (student.last(hidden).float().softmax(dim=2) @ meanings + 1e-12).log()
        return chances

    def _padded(self, batch: Sequence[Example]) -> Tensor:
        frames = max(one.features.shape[1] for one in batch)
        rows = [np.pad(one.features, [(0, 0), (0, frames - one.features.shape[1])], "edge") for one in batch]
        return torch.as_tensor(np.stack(rows), device=self.meanings.device).float()[:, :, None]


def _batches(examples: Sequence[Example]) -> list[list[Example]]:
    ordered = sorted(examples, key=lambda one: one.features.shape[1])
    return [ordered[start : start + BATCH_SIZE] for start in range(0, len(ordered), BATCH_SIZE)]


def _divergence(one: Tensor, other: Tensor) -> Tensor:
    """Kullback-Leibler's, in both directions, of log probabilities."""
    return ((one.exp() - other.exp()) * (one - other)).sum(dim=-1).mean() / 2
