"""Scanned documents: `read` and `template draft`."""

import shlex
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .terminal import terminal

commands = Typer()
template = Typer(no_args_is_help=True, rich_markup_mode=None, help="Make templates for `read`.")
commands.add_typer(template, name="template")


def _require_ocr() -> None:
    from ...components.features.pretrained import require

    require("cv2", "pycountry", "pypdfium2", "stdnum", extra="ocr")


@commands.command()
def read(
    files: Annotated[list[Path], Argument(metavar="FILE...")],
    out: Annotated[Path, Option(metavar="FILE", help="A table of the valid fields, or .json for all.")],
    templates: Annotated[list[Path] | None, Option(metavar="DIR", help="Further templates.")] = None,
    draw: Annotated[Path | None, Option(metavar="DIR", help="Write each page with its boxes here.")] = None,
    model: Annotated[str | None, Option(help="Needed where the workspace has several that read.")] = None,
) -> None:
    """Read the fields of PDFs, TIFFs and photos of documents, and check them."""
    _require_ocr()
    from ...components.documents.job import read_files

    in_workspace = terminal.root != Path() or Path("douane.toml").exists()
    workspace = terminal.workspace() if in_workspace else None
    documents, version = read_files(files, out, workspace, model, templates or [], draw)
    lines = []
    for document in documents:
        counts = Counter(value.status for value in document.fields.values())
        found = ", ".join(f"{count} {status}" for status, count in counts.most_common())
        ends = sorted({*document.pages[:1], *document.pages[-1:]})
        pages = f", page {' to '.join(map(str, ends))}" if ends else ""
        lines.append(
            f"{document.file}{pages}: {document.template or document.status}. {found or document.reason}"
        )
    reader = f"{version.model} version {version.version}" if version else "the pretrained recogniser"
    terminal.show(list(map(asdict, documents)), "\n".join([*lines, f"Read by {reader}, into {out}."]))


@template.command()
def draft(
    form: Annotated[Path, Argument(metavar="PDF", help="A fillable form.")],
    out: Annotated[Path, Option(metavar="FILE", help="The template to write, such as templates/form.toml.")],
) -> None:
    """Write a template from a form's own fields, and draw them for checking."""
    _require_ocr()
    from ...components.documents.drafting import draft_template

    fields = draft_template(form, out)
    pictures = out.with_name(f"{out.stem}-*.png")
    terminal.show(
        {"template": str(out), "fields": list(fields)},
        f"{out}: {len(fields):,} fields. Check them in {pictures}, and say what each is.\n"
        f"Then: douane read FILE --templates {shlex.quote(str(out.parent))} --out fields.xlsx",
    )
