"""A report as plain parts, and the one template that makes a self-contained page of them."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from shoal import __version__
from shoal.report.cards import Card
from shoal.report.confusions import Confusions
from shoal.report.shell import command_line
from shoal.report.tables import Table
from shoal.report.thumbnails import thumbnails
from shoal.text import inert


@dataclass(frozen=True)
class Picture:
    title: str
    figure: Any
    reading: str  # a sentence on how to read it

    @property
    def source(self) -> str:
        svg = self.figure.svg().replace("'DejaVu Sans'", "system-ui")
        return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


@dataclass(frozen=True)
class Advice:
    text: str
    command: Sequence[object] = ()  # that acts on it, as words without quotes

    @property
    def command_line(self) -> str:
        return command_line(self.command)


class Stat(NamedTuple):
    """A headline number, under the verdict."""

    value: str
    meaning: str


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    tables: Sequence[Table] = ()
    advice: Sequence[Advice] = ()
    pictures: Sequence[Picture] = field(default_factory=list)
    warnings: Sequence[str] = ()
    confusions: Confusions | None = None
    cards: Sequence[Card] = ()
    folded: Sequence[Section] = ()  # each shows only its title until it is opened

    def all_cards(self) -> Iterator[Card]:
        yield from self.cards
        for panel in self.confusions.panels if self.confusions else ():
            yield from panel.cards
        for section in self.folded:
            yield from section.all_cards()


def render(
    title: str,
    lead: str,
    sections: Sequence[Section],
    verdict: str = "",
    stats: Sequence[Stat] = (),
) -> str:
    """The page as HTML. Every value is escaped, no script runs, and nothing else is loaded.

    The more cards there are, the smaller their pictures become. Up to 300 still look good.
    """
    templates = Environment(
        loader=PackageLoader("shoal.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        title=title,
        lead=lead,
        verdict=verdict,
        stats=stats,
        sections=sections,
        thumbnails=thumbnails([card for section in sections for card in section.all_cards()]),
        version=__version__,
    )


def _shown(value: object) -> str:
    """What the template's own macros give is markup already."""
    return value if isinstance(value, str) and hasattr(value, "__html__") else inert(value)
