"""Matplotlib's figure, with the one way in which shoal saves it."""

import io
import warnings

from matplotlib import rc_context
from matplotlib.figure import Figure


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
