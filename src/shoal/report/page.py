"""A report as plain parts, and the one template that makes a self-contained page of them."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shoal import __version__
from shoal.report.canvas import Canvas
from shoal.report.tables import Table
from shoal.text import inert


@dataclass(frozen=True)
class Picture:
    title: str
    figure: Any
    reading: str  # a sentence on how to read it

    @property
    def source(self) -> str:
        svg = Canvas.svg(self.figure).replace("'DejaVu Sans'", "system-ui")
        return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    tables: Sequence[Table] = ()
    advice: Sequence[str] = ()
    pictures: Sequence[Picture] = field(default_factory=list)


def render(title: str, lead: str, sections: Sequence[Section]) -> str:
    """The page as HTML. Every value is escaped, and nothing is loaded from elsewhere."""
    templates = Environment(
        loader=PackageLoader("shoal.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html")
    return page.render(title=title, lead=lead, sections=sections, version=__version__)
