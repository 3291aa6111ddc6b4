"""What every chart shares. Figures are made without pyplot, whose global state is the user's."""

import io
import warnings
from typing import TYPE_CHECKING, Any

from worldwright.drawing.canvas import GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def new_figure(inches: tuple[float, float], **options: Any) -> "Figure":
    from matplotlib.figure import Figure  # slow to import

    return Figure(inches, **options)


def styled(axes: "Axes") -> Any:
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
