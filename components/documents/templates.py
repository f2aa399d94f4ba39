"""Templates: small TOML files that say how to know a document, and where its fields are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import InputError, nearest
from ..setting_types import FormatOne, Names, Section, describe, parse_toml
from .graph import Entity
from .look import Look, load_looks
from .pages import pages_of

SHIPPED = Path(__file__).with_name("shipped")
GRAPH = "graph.toml"


class Form(Section):
    format: FormatOne = 1
    document: str | None = None
    country: str | None = None
    xml: Names = []
    """Strings that the PDF's attached XML holds."""
    text: Names = []
    """Phrases on its first page."""
    look: str | None = None
    """A copy of the form, or the `.npz` that `template draft` made of one."""
    fields: dict[str, Entity]


@dataclass(frozen=True)
class Template:
    name: str
    form: Form
    looks: dict[int, Look]
    """By page. Without any, pages are taken as they lie."""


def load_templates(folders: Sequence[Path] = ()) -> list[Template]:
    """Those that ship, then the folders'. A later one replaces an earlier one of its name."""
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise InputError(f"There is no folder {missing[0]}. Name one that holds templates.")
    graph: dict[str, Any] = {}
    files: dict[str, Path] = {}
    for folder in (SHIPPED, *folders):
        files |= {path.stem: path for path in sorted(folder.glob("[!.]*.toml")) if path.name != GRAPH}
        for name, sort in _read(folder / GRAPH).items() if (folder / GRAPH).exists() else ():
            graph[name] = graph.get(name, {}) | _with_words(sort, folder / GRAPH, name)
    return [_load(path, graph) for path in files.values()]


def _read(path: Path) -> dict[str, Any]:
    return parse_toml(path.read_bytes(), str(path))


def _with_words(entity: Any, path: Path, name: str) -> dict[str, Any]:
    """A `dictionary` is a file of further `words`, one a line."""
    if not isinstance(entity, dict):
        raise InputError(f'{path}: {name} must be a table, such as {{ kind = "text" }}.')
    if "dictionary" not in entity:
        return entity
    try:
        lines = (path.parent / str(entity.pop("dictionary"))).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {name}: its dictionary must be a text file in UTF-8: {error}") from error
    return entity | {"words": [*entity.get("words", []), *filter(None, map(str.strip, lines))]}


def _inherited(entity: dict[str, Any], graph: dict[str, Any], place: str) -> dict[str, Any]:
    entity, seen = dict(entity), []
    while parent := str(entity.pop("is", "")):
        if parent in seen:
            raise InputError(f"{place}: in {GRAPH}, {parent!r} inherits from itself.")
        if parent not in graph:
            raise InputError(f"{place}: {GRAPH} has no {parent!r}. {nearest(parent, graph)}")
        seen.append(parent)
        entity = graph[parent] | entity
    return entity


def _load(path: Path, graph: dict[str, Any]) -> Template:
    given = _read(path)
    if isinstance(fields := given.get("fields"), dict):
        given["fields"] = {
            name: _inherited(_with_words(entity, path, name), graph, f"{path}: {name}")
            for name, entity in fields.items()
        }
    try:
        form = Form.model_validate(given)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error
    _check(form, path)
    looks = _looks(form, path) if form.look else {}
    if unseen := [name for name, entity in form.fields.items() if form.look and entity.page not in looks]:
        raise InputError(f"{path}: {unseen[0]} is on a page that {form.look} lacks.")
    return Template(path.stem, form, looks)


def _check(form: Form, path: Path) -> None:
    if not (form.xml or form.text or form.look):
        raise InputError(f"{path}: say how to know the document, by `xml`, `text` or `look`.")
    for name, entity in form.fields.items():
        if not (entity.box or entity.pattern):
            raise InputError(f"{path}: {name} needs a `box` or a `pattern`.")
        for other in filter(None, [entity.at_most, *entity.sum_of]):
            if other not in form.fields:
                raise InputError(f"{path}: {name} refers to {other!r}. {nearest(other, form.fields)}")
            pair = (entity, form.fields[other])
            dates = all(one.rule == "date" for one in pair) and other == entity.at_most
            if not dates and any(one.kind != "number" or one.rule or one.words for one in pair):
                raise InputError(f"{path}: {name} and {other} must both be numbers, or for `at_most` dates.")


def _looks(form: Form, path: Path) -> dict[int, Look]:
    file = path.parent / str(form.look)
    try:
        return load_looks(file) if file.suffix == ".npz" else looks_of(file, form.fields)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path}: its look, {file}, cannot be read. {error}") from error


def looks_of(file: Path, fields: dict[str, Entity]) -> dict[int, Look]:
    """Of the pages that have fields."""
    looks, wanted = {}, {entity.page for entity in fields.values()}
    for page in pages_of(file):
        if page.number in wanted:
            boxes = [entity.box for entity in fields.values() if entity.box and entity.page == page.number]
            looks[page.number] = Look.of(page.image, page.points[0] / page.image.shape[1], boxes)
        if len(looks) == len(wanted):
            break
    return looks
