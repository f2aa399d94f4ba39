"""Self-contained pages, in HTML or Markdown. Every value is escaped, and nothing loads from elsewhere."""

import re
from functools import cache
from typing import Any

import jinja2

# Marks that could start markup or a link. They become entities: dialects differ on what a backslash escapes.
MARKDOWN = re.compile(r"[\\`*{}\[\]<>#|~&$@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=\S)", re.IGNORECASE)


def plain(value: object) -> str:
    """Text that Markdown shows as it is, on one line."""
    return MARKDOWN.sub(lambda mark: f"&#{ord(mark[0])};", " ".join(str(value).split()))


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


@cache
def _templates(markdown: bool) -> jinja2.Environment:
    escaping: dict[str, Any] = {"finalize": plain} if markdown else {"autoescape": True}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        **escaping,
    )
    templates.filters |= {"percent": percent, "number": "{:,.0f}".format}
    return templates


def render(template: str, **values: object) -> str:
    return _templates(markdown=False).get_template(f"{template}.html").render(values)


def render_markdown(template: str, **values: object) -> str:
    return _templates(markdown=True).get_template(f"{template}.md").render(values)
