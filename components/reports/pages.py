"""Self-contained HTML pages. Every value is escaped, and nothing loads from elsewhere."""

from functools import cache

import jinja2


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: object) -> str:
    return _templates().get_template(f"{template}.html").render(values)
