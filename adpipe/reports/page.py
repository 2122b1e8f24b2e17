"""Fills a template in any package's ``templates/``. Every value is escaped, and a page loads nothing from elsewhere."""

import base64
import math
from functools import cache
from pathlib import Path

import jinja2
import jinja2.meta

from adpipe import __version__
from adpipe._utils.files import write_text

_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png", "jpeg": "image/jpeg", "webp": "image/webp"}
_LONGEST_WHOLE_WORD = 20


def data_uri(image: bytes, kind: str = "svg") -> str:
    """For ``<img src>``. Inside an image, an SVG can run no script and its ids cannot clash with another's."""
    return f"data:{_MEDIA_TYPES[kind]};base64,{base64.b64encode(image).decode()}"


def _number(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:z.{digits}f}"


def _has_long_word(value: object) -> bool:
    """Such as an id or a path, which must be free to break anywhere if its table is to fit the page."""
    return any(len(word) > _LONGEST_WHOLE_WORD for word in str(value).split())


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(sorted(Path(__file__).parents[1].glob("*/templates"))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_uri=data_uri, number=_number)
    environment.tests["long"] = _has_long_word
    environment.globals["version"] = __version__
    return environment


def compile_templates(template: str) -> None:
    """And those that it extends, imports or includes."""
    environment = _environment()
    source = Path(environment.get_template(template).filename or "").read_text(encoding="utf-8")
    for other in filter(None, jinja2.meta.find_referenced_templates(environment.parse(source))):
        compile_templates(other)


def fill(template: str, /, **values: object) -> str:
    return _environment().get_template(template).render(values)


def render(template: str, path: Path, /, **values: object) -> None:
    """Write the page atomically. Templates extend ``base.html`` and fill its ``title`` and ``body`` blocks."""
    write_text(path, fill(template, **values))
