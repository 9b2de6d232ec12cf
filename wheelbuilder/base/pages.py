"""Render HTML from templates, with every value escaped."""

import functools
from pathlib import Path

import jinja2

from wheelbuilder.base import text


def render(template: Path, **values: object) -> bytes:
    """A page. Templates may include `style.css`, which all pages share."""
    return _environment(template.parent).get_template(template.name).render(values).encode()


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.filters["size"] = text.size
    return environment
