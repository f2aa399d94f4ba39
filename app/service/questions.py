"""What a request may say, in douane's own protocol and in MLflow's."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...components.errors import InputError
from ...components.setting_types import describe
from .options import Refusal

Row = dict[str, Any]
Body = TypeVar("Body", bound=BaseModel)


class Wishes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, description="Needed where the service has several.")
    precedents: int = Field(0, ge=0, le=10, description="Similar labelled rows to add to each answer.")
    describe: bool = Field(False, description="Add the path of each guess, with the tariff's wording.")


class Question(Wishes):
    rows: list[Row] = Field(
        fail_fast=True,
        description="Columns by name, as in the training files. A photo or video is its bytes in base64.",
        examples=[[{"description": "frozen boneless pork belly"}]],
    )


class Node(BaseModel):
    label: str
    wording: str | None


class Precedent(BaseModel):
    label: str
    text: str
    similarity: float
    file: str
    row: int


class Prediction(BaseModel):
    predicted: str
    confidence: float = Field(description="The chance that `predicted` is right.")
    status: Literal["accepted", "review"]
    predicted_2: str | None
    predicted_3: str | None
    sure_of: str | None = Field(description="For a row in review, the deepest level that can be accepted.")
    settled_by: str | None = Field(description="The BATCH:ROW in which a person settled these goods.")
    candidates: str | None = Field(description="The labels between which only a person can choose.")
    model_version: int
    prediction_id: str = Field(description="Finds this answer in the audit's prediction log.")
    paths: list[list[Node]] = Field([], description="With `describe`: each guess, top level first.")
    precedents: list[Precedent] = Field([], description="With `precedents`: the most similar first.")


class Reply(BaseModel):
    model: str
    predictions: list[Prediction]


class _Split(BaseModel):
    columns: list[str] = Field(fail_fast=True)
    data: list[list[Any]] = Field(fail_fast=True)


class Invocation(BaseModel):
    """Exactly one of the four forms."""

    dataframe_records: list[Row] | None = Field(None, fail_fast=True)
    dataframe_split: _Split | None = None
    instances: list[Row] | None = Field(None, fail_fast=True)
    inputs: Any = Field(None, description="A list of rows, or each column's values by its name.")
    params: Wishes | None = None


def read_question(body: bytearray, max_rows: int) -> Question:
    question = _parse(Question, body, '{"rows": [{"COLUMN": "..."}]}')
    _limited(question.rows, max_rows)
    return question


def read_invocation(body: bytearray, content_type: str, max_rows: int) -> Question:
    kind = content_type.partition(";")[0].strip().lower()
    if kind == "text/csv":
        return Question(rows=_csv_rows(body, max_rows))
    if kind != "application/json":
        raise Refusal(415, "Send `Content-Type: application/json` or `text/csv`.")
    call = _parse(Invocation, body, '{"dataframe_records": [{"COLUMN": "..."}]}')
    forms = [call.dataframe_records, call.dataframe_split, call.instances, call.inputs]
    match [form for form in forms if form is not None]:
        case [_Split(columns=names, data=lines)]:
            rows = _named(names, lines, max_rows)
        case [list(records)] if all(isinstance(record, dict) for record in records):
            rows = _limited(records, max_rows)
        case [dict(columns)] if not any(isinstance(cells, list) for cells in columns.values()):
            rows = [columns]
        case [dict(columns)] if all(isinstance(cells, list) for cells in columns.values()):
            if len({len(cells) for cells in columns.values()}) > 1:
                raise InputError("The columns in `inputs` differ in length.")
            rows = _named(list(columns), zip(*columns.values(), strict=True), max_rows)
        case _:
            raise InputError(
                "Send exactly one of `dataframe_records`, `dataframe_split`, `instances` and `inputs`, "
                "with every column named."
            )
    return Question(rows=rows, **dict(call.params or Wishes()))


def _parse(shape: type[Body], body: bytearray, example: str) -> Body:
    try:
        return shape.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise InputError(f"The body should be UTF-8 JSON like {example}. {describe(error)[:500]}") from error


def _csv_rows(body: bytearray, max_rows: int) -> list[Row]:
    try:
        lines = csv.reader(io.StringIO(body.decode("utf-8-sig"), newline=""), strict=True)
        names = next(lines, [])
        # With one column a blank line is an empty cell, and it stays so that the answers line up.
        return _named(names, (line or [""] for line in lines if line or len(names) == 1), max_rows)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"The body is not UTF-8 CSV with a header: {error}.") from error


def _named(names: Sequence[str], lines: Iterable[Sequence[Any]], max_rows: int) -> list[Row]:
    if len(set(names)) < len(names):
        raise InputError("Two columns have the same name. Rename one.")
    rows = []
    for number, line in enumerate(islice(lines, max_rows + 1), start=1):
        if len(line) != len(names):
            raise InputError(f"Row {number} has {len(line)} cells, and the header has {len(names)}.")
        rows.append(dict(zip(names, line, strict=True)))
    return _limited(rows, max_rows)


def _limited(rows: list[Row], max_rows: int) -> list[Row]:
    if len(rows) > max_rows:
        raise Refusal(413, f"A request holds {max_rows:,} rows at most. Split it, or use `douane predict`.")
    return rows
