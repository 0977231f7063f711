"""The figure that every chart is drawn on."""

import io
import warnings

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shoal.text import inert, shortened

WIDTH = 5.0  # inches: half of a laptop's page, and still legible on a phone


class Canvas(Figure):
    def svg(self) -> str:
        """Text stays text, so the viewer's fonts draw any script."""
        out = io.StringIO()
        with (
            rc_context({"svg.fonttype": "none", "svg.hashsalt": "shoal"}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(out, format="svg", metadata={"Date": None, "Creator": None})
        return out.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg()


def chart(
    xlabel: str = "",
    ylabel: str = "",
    height: float = 3.2,
    left: float = 0.75,
    bottom: float = 0.55,
) -> tuple[Canvas, Axes]:
    """Margins, in inches, are set by hand: measuring the text would double the drawing time."""
    figure = Canvas((WIDTH, height))
    axes = figure.add_axes(
        (left / WIDTH, bottom / height, 0.97 - left / WIDTH, 0.96 - bottom / height)
    )
    axes.set(xlabel=plain(xlabel, 60), ylabel=plain(ylabel, 60))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object, most: int = 14) -> str:
    """Users' text as a label: short, and never read as mathematics."""
    return shortened(inert(text), most).replace("$", r"\$")
