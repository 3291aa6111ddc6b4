"""What every chart shares. Figures stand alone, and leave pyplot as it is."""

import io
import warnings
from typing import Any

from worldwright.drawing.canvas import GREY


def new_figure(inches: tuple[float, float], **options: Any) -> Any:
    from matplotlib.figure import Figure  # slow to import

    return Figure(inches, **options)


def styled(axes: Any) -> Any:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=GREY, linewidth=0.5, alpha=0.6)
    return axes


def as_png(axes: Any) -> bytes:
    """The figure that holds `axes`."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        axes.figure.savefig(file, format="png")
    return file.getvalue()
