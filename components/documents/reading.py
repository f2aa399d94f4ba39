"""From a file to its documents: which template each page follows, and what its fields hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..features.recognition import Recogniser
from .fields import Sheet
from .graph import Value, bare, check_relations
from .look import Look, Matrix
from .pages import Page, UnreadableError, pages_of
from .templates import Template

ADVICE = {
    "blank": "Nothing is printed on it.",
    "unknown template": "No template fits. Name yours with --templates, or run `douane template draft`.",
}


@dataclass
class Document:
    """Some pages of one file. Its `status` is `read`, or says why they were not."""

    file: str
    pages: list[int]
    status: str
    reason: str | None = None
    template: str | None = None
    document: str | None = None
    country: str | None = None
    fields: dict[str, Value] = field(default_factory=dict)


class Placed(NamedTuple):
    template: Template
    page: int
    """Of the template."""
    to_form: Matrix


@dataclass(frozen=True)
class Reader:
    templates: Sequence[Template]
    recogniser: Recogniser
    show: Callable[[Path, Page, dict[str, Value]], None] = lambda path, page, values: None

    def read(self, path: Path) -> list[Document]:
        documents: list[Document] = []
        try:
            for document in self._documents(path):
                documents.append(document)
        except UnreadableError as error:
            documents.append(Document(str(path), [], error.status, str(error)))
        forms = {template.name: template.form for template in self.templates}
        for document in documents:
            if document.template:
                entities = forms[document.template].fields
                for name in entities:
                    document.fields.setdefault(name, Value("", None, "Uncertain", "its page is missing"))
                check_relations(entities, document.fields)
        return documents

    def _documents(self, path: Path) -> Iterator[Document]:
        """Each as it begins. Its later pages are added to it."""
        current, last, unread = None, None, None
        for page in pages_of(path):
            sheet, blank = Sheet(page, self.recogniser), page.is_blank
            if not (placed := None if blank else self._place(sheet, last)):
                status = "blank" if blank else "unknown template"
                if unread is None or unread.status != status:
                    yield (unread := Document(str(path), [], status, ADVICE[status]))
                unread.pages.append(page.number)
                continue
            template, form, unread = placed.template, placed.template.form, None
            if not (current and last and last.template is template and last.page < placed.page):
                yield (
                    current := Document(
                        str(path), [], "read", None, template.name, form.document, form.country
                    )
                )
            here = {name: entity for name, entity in form.fields.items() if entity.page == placed.page}
            last, values = placed, sheet.values(here, placed.to_form)
            current.pages.append(page.number)
            current.fields |= values
            self.show(path, page, values)

    def _place(self, sheet: Sheet, last: Placed | None) -> Placed | None:
        """By attached XML, by the text layer, by look, and only then by reading the whole page."""
        page = sheet.page
        as_it_lies = np.diag([*np.divide(page.points, page.image.shape[::-1]), 1])

        def having(text: str) -> list[Template]:
            text = bare(text)
            return [
                one for one in self.templates if one.form.text and all(bare(p) in text for p in one.form.text)
            ]

        named = [
            one
            for one in self.templates
            if page.number == 1 and one.form.xml and all(part.encode() in page.xml for part in one.form.xml)
        ] or having(page.text)
        if plain := _last_plain(named):
            return Placed(plain, 1, as_it_lies)

        look = Look.of(page.image)
        for candidates in (named, self.templates):
            fits = [
                (found[0], order, Placed(one, number, found[1]))
                for order, one in enumerate(candidates)
                for number, known in one.looks.items()
                if (found := known.align(look))
            ]
            if fits:
                return max(fits, key=lambda fit: fit[:2])[2]

        by_text = not page.text.strip() and any(one.form.text and not one.looks for one in self.templates)
        if plain := _last_plain(having(sheet.text) if by_text else []):
            return Placed(plain, 1, as_it_lies)
        if (
            last
            and not last.template.looks
            and any(e.page > last.page for e in last.template.form.fields.values())
        ):
            return Placed(last.template, last.page + 1, as_it_lies)
        return None


def _last_plain(templates: list[Template]) -> Template | None:
    """Of those without a look, the last, so that a user's comes before one that ships."""
    return next((one for one in reversed(templates) if not one.looks), None)
