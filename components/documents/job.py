"""`douane read`: files in, a table of their fields out."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import polars as pl

from ..audit.predictions import PredictionLog
from ..audit.records import Version
from ..data.writing import write_tables
from ..errors import InputError
from ..families.pretrained_ocr import PretrainedOcr
from ..features.recognition import Recogniser, pretrained_recogniser
from ..files import hash_file, write_durably
from ..progress import step
from ..serving.answers import load_model
from ..workspace import Workspace
from .drawing import draw
from .graph import Value
from .pages import Page
from .reading import Document, Reader
from .templates import load_templates

OWN_COLUMNS = ["file", "pages", "template", "status", "problems"]


def read_files(
    files: Sequence[Path],
    out: Path,
    workspace: Workspace | None = None,
    model: str | None = None,
    folders: Sequence[Path] = (),
    pictures: Path | None = None,
) -> tuple[list[Document], Version | None]:
    """Returns the documents, and the version that read them unless that was the pretrained recogniser."""
    if missing := [str(path) for path in files if not path.is_file()]:
        raise InputError(f"No such file: {', '.join(missing)}.")
    if out.resolve() in [path.resolve() for path in files]:
        raise InputError(f"--out would overwrite {out}. Name another file.")
    own = [workspace.root / "templates"] if workspace and (workspace.root / "templates").is_dir() else []
    templates = load_templates([*own, *folders])
    recogniser, version = _recogniser(workspace, model)

    def show(path: Path, page: Page, values: dict[str, Value]) -> None:
        if pictures:
            boxes = [
                (f"{name}: {v.status}", v.box, v.status == "Valid") for name, v in values.items() if v.box
            ]
            draw(page, boxes, pictures / f"{files.index(path) + 1}-{path.stem[:100]}-{page.number}.png")

    reader, documents = Reader(templates, recogniser, show), []
    with step(f"Reading {len(files):,} file{'s' * (len(files) > 1)}") as advance:
        for done, path in enumerate(files, start=1):
            documents += (found := reader.read(path))
            if workspace and version:
                _log(workspace, version, path, found)
            advance(done / len(files))
    if out.suffix.lower() == ".json":
        write_durably(out, json.dumps(list(map(asdict, documents)), indent=1, ensure_ascii=False).encode())
    else:
        write_tables([_table(documents)], out)
    return documents, version


def _recogniser(workspace: Workspace | None, model: str | None) -> tuple[Recogniser, Version | None]:
    models = workspace.settings.models if workspace else {}
    readers = [name for name, settings in models.items() if settings.task == "read"]
    if model not in (None, *readers) or (model is None and len(readers) > 1):
        raise InputError(
            f"--model must name a model with the task read: {', '.join(readers) or 'there is none'}."
        )
    if workspace and readers and (version := workspace.history().models[model or readers[0]].champion):
        family = load_model(workspace, version).family
        if not isinstance(family, PretrainedOcr):
            raise InputError(f"Documents cannot be read with the family {version.family}.")
        return family.recogniser, version
    return pretrained_recogniser()[0], None


def _log(workspace: Workspace, version: Version, path: Path, documents: list[Document]) -> None:
    """Each field is an answer. Its declaration id is the start of the file's SHA-256."""
    values = [value for document in documents for value in document.fields.values() if value.raw]
    answers = pl.DataFrame(
        [
            (value.raw, value.certainty, "accepted" if value.status == "Valid" else "review")
            for value in values
        ],
        {"predicted": pl.String, "confidence": pl.Float64, "status": pl.String},
        orient="row",
    ).with_columns(predicted_2=None, predicted_3=None, sure_of=None, model_version=version.version)
    ids = PredictionLog(workspace).record(
        version.model, answers, pl.Series([hash_file(path)[:12]] * len(values))
    )
    for value, logged in zip(values, ids, strict=True):
        value.prediction_id = logged


def _table(documents: list[Document]) -> pl.DataFrame:
    """A row for each document. Only a `Valid` field has its value there; `problems` tells of the others."""
    rows = []
    for document in documents:
        fields = {f"{name}_field" if name in OWN_COLUMNS else name: v for name, v in document.fields.items()}
        problems = [
            f"{name}: {value.status}, read as {value.raw!r}" + (f" ({value.rule})" if value.rule else "")
            for name, value in fields.items()
            if value.status not in ("Valid", "Empty")
        ]
        pages = ",".join(map(str, document.pages))
        own = [
            document.file,
            pages,
            document.template,
            document.status,
            "; ".join(problems) or document.reason,
        ]
        passed = {name: value.value if value.status == "Valid" else None for name, value in fields.items()}
        rows.append(dict(zip(OWN_COLUMNS, own, strict=True)) | passed)
    return pl.DataFrame(
        rows, dict.fromkeys([*OWN_COLUMNS, *(name for row in rows for name in row)], pl.String)
    )
