"""What every chart is drawn on. Matplotlib is slow to import, so it loads with the first one."""

from typing import TYPE_CHECKING

from shoal.text import inert, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 5.0  # inches: half of a laptop's page, and still legible on a phone


def blank(height: float) -> Figure:
    from shoal.report.figure import Canvas

    return Canvas((WIDTH, height))


def chart(
    xlabel: str = "",
    ylabel: str = "",
    height: float = 3.2,
    left: float = 0.75,
    bottom: float = 0.55,
) -> tuple[Figure, Axes]:
    """Margins, in inches, are set by hand: measuring the text would double the drawing time."""
    figure = blank(height)
    axes = figure.add_axes(
        (left / WIDTH, bottom / height, 0.97 - left / WIDTH, 0.96 - bottom / height)
    )
    axes.set(xlabel=plain(xlabel, 60), ylabel=plain(ylabel, 60))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object, most: int = 14) -> str:
    """Users' text as a label: short, and never read as mathematics."""
    return shortened(inert(text), most).replace("$", r"\$")
