"""Reading single lines of text with a PP-OCR network: a MobileNet backbone under an SVTR and a CTC head."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import UnavailableError
from ..families.base import Transcripts
from ..families.card import BaseCard
from ..files import hash_file
from .blocks import map_threads
from .onnx_models import Session
from .photos import open_photo
from .pretrained import find_folder, require

Grey = NDArray[np.uint8]
Features = NDArray[np.float32]
"""Of one line: 1 x channels x 1 x frames."""

HEIGHT = 48
NARROWEST, WIDEST = 64, 3200
MARGIN = 8
BLANK = 0


class Card(BaseCard):
    alphabets: dict[str, list[str]]


class Head(NamedTuple):
    graph: bytes
    """From a line's features to each frame's probabilities."""
    alphabet: list[str]
    """The first entry is CTC's blank."""


@dataclass(frozen=True)
class Recogniser:
    backbone: bytes
    heads: Mapping[str, Head]
    """By kind of field. The head for `text` stands in for any that is missing."""

    def read(self, lines: Sequence[Grey | None], kinds: Sequence[str]) -> Transcripts:
        """Each line goes through alone, so that no other line's width changes its answer."""

        def read_one(at: int) -> tuple[str, float]:
            line = lines[at]
            return ("", 0) if line is None else self.transcribe(self.features(line), kinds[at])

        found = map_threads(read_one, range(len(lines)))
        return Transcripts([text for text, _ in found], np.array([chance for _, chance in found], np.float32))

    def read_files(self, rows: pl.DataFrame) -> Transcripts:
        parts = [
            self.read([open_line(path) for path in part["image"]], part["text"].to_list())
            for part in (rows.iter_slices(256) if rows.height else [rows])
        ]
        texts = [text for part in parts for text in part.texts]
        return Transcripts(texts, np.concatenate([part.certainties for part in parts]))

    def features(self, line: Grey) -> Features:
        import cv2

        width = int(np.clip(round(HEIGHT * line.shape[1] / line.shape[0]), 1, WIDEST))
        scaled = cv2.resize(line, (width, HEIGHT)).astype(np.float32) / 127.5 - 1
        # Mid-grey, as the network was padded with in training.
        padded = np.pad(scaled, [(0, 0), (0, max(NARROWEST - width, MARGIN + -width % MARGIN))])
        return self._backbone.run(np.repeat(padded[None, None], 3, axis=1))

    def transcribe(self, features: Features, kind: str) -> tuple[str, float]:
        session, decoder = self._heads[kind if kind in self.heads else "text"]
        return decoder(session.run(features)[0])

    def save(self, folder: Path) -> None:
        (folder / "backbone.onnx").write_bytes(self.backbone)
        for kind, head in self.heads.items():
            (folder / f"{kind}.onnx").write_bytes(head.graph)
        Card(alphabets={kind: head.alphabet for kind, head in self.heads.items()}).save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        alphabets = Card.load(folder).alphabets
        heads = {kind: Head((folder / f"{kind}.onnx").read_bytes(), alphabets[kind]) for kind in alphabets}
        return cls((folder / "backbone.onnx").read_bytes(), heads)

    @cached_property
    def _backbone(self) -> Session:
        return Session(self.backbone)

    @cached_property
    def _heads(self) -> dict[str, tuple[Session, "Decoder"]]:
        return {kind: (Session(head.graph), Decoder(head.alphabet)) for kind, head in self.heads.items()}


class Decoder:
    """From each frame's probabilities to the likeliest text, and its probability but for case and spaces."""

    def __init__(self, alphabet: list[str]) -> None:
        self.alphabet = alphabet
        self._alike: dict[str, list[int]] = {}
        for position, character in enumerate(alphabet):
            self._alike.setdefault(character.strip().upper(), []).append(position)

    def __call__(self, frames: NDArray[np.float32]) -> tuple[str, float]:
        best = frames.argmax(axis=1)
        text = "".join(self.alphabet[index] for index in best[np.diff(best, prepend=BLANK) != 0]).strip()
        states = ["", *(state for letter in text if letter.strip() for state in (letter.upper(), ""))]
        chances = np.column_stack([frames[:, self._alike[state]].sum(axis=1) for state in states])
        # CTC's forward algorithm. A blank may be skipped unless it parts two equal letters.
        skips = np.array([state != before for state, before in zip(states[2:], states, strict=False)])
        reached = np.zeros(len(states))
        reached[0] = 1
        for chance in chances:
            before = reached.copy()
            reached[1:] += before[:-1]
            reached[2:] += before[:-2] * skips
            reached *= chance
        return text, min(float(reached[-2:].sum()), 1)


def open_line(path: str | None) -> Grey | None:
    photo = open_photo(Path(path), 4 * HEIGHT) if path else None
    return None if photo is None else np.asarray(photo.convert("L"))


def packaged_model(role: str) -> Path:
    """RapidOCR's own `det` or `rec` network."""
    require("rapidocr", "onnx", "onnxruntime", extra="ocr")
    package = find_spec("rapidocr")
    assert package and package.origin
    return max(Path(package.origin).with_name("models").glob(f"*_{role}_*.onnx"))


def pretrained_recogniser(weights: str | None = None) -> tuple[Recogniser, dict[str, str]]:
    """A PP-OCR recogniser, cut after its backbone, and its SHA-256 by its name."""
    files = sorted(find_folder(weights, "*.onnx").glob("*.onnx")) if weights else [packaged_model("rec")]
    require("onnx", extra="ocr")
    import onnx

    model = onnx.load_from_string(files[0].read_bytes()) if len(files) == 1 else onnx.ModelProto()
    characters = {entry.key: entry.value for entry in model.metadata_props}.get("character")
    pools = [at for at, node in enumerate(model.graph.node) if node.op_type == "AveragePool"]
    if not characters or not pools:
        raise UnavailableError(
            f"{weights} must hold one ONNX file: a PP-OCR recogniser with its characters in its metadata, "
            "as RapidOCR publishes them."
        )
    cut, nodes = pools[-1] + 1, list(model.graph.node)
    between = onnx.helper.make_tensor_value_info(nodes[cut - 1].output[0], onnx.TensorProto.FLOAT, None)
    backbone = _part(model, nodes[:cut], model.graph.input[0], between)
    alphabet = ["", *characters.rstrip("\n").split("\n"), " "]
    head = Head(_part(model, nodes[cut:], between, model.graph.output[0]), alphabet)
    return Recogniser(backbone, {"text": head}), {weights or f"rapidocr/{files[0].name}": hash_file(files[0])}


def _part(model: Any, nodes: list[Any], first: Any, last: Any) -> bytes:
    from onnx.helper import make_graph, make_model

    used = {name for node in nodes for name in node.input}
    constants = [tensor for tensor in model.graph.initializer if tensor.name in used]
    graph = make_graph(nodes, "part", [first], [last], constants)
    part = make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return bytes(part.SerializeToString())
