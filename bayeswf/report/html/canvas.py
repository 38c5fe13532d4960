"""What all plots share: the style, a grid of panels, and the way from a sheet to an image in the page."""

import base64
import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from bayeswf.core.records import record
from bayeswf.core.text import printable
from bayeswf.report.html import layout
from bayeswf.report.html.lettering import INK as INK
from bayeswf.report.html.panel import Panel, Sheet
from bayeswf.report.html.scales import Scale

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED)  # for the best models; more could not be told apart
GREY = "#8792a0"
WIDTH = 10.4  # inches: the page's text column

# Matplotlib writes places to a millionth of a point, and a tenth is enough. Text cannot match, as its < is escaped.
_GEOMETRY = re.compile(rb'<path (id="\w+" )?d="[^"]*"|<use xlink:href="#\w+" x="[^"]*" y="[^"]*"')
_FINE_DIGITS = re.compile(rb"(?<=\.\d)\d+| (?=\n)")

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser has fonts for every script
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
    "svg.hashsalt": "bayeswf",
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.4,
}


@record
class Plot:
    """A sheet, the figure drawn from it, and its image as a data URI. The caption says how to read it."""

    title: str
    caption: str
    source: str
    sheet: Sheet
    figure: Figure

    @property
    def width(self) -> float:
        """In inches."""
        return self.sheet.inches[0]


@contextmanager
def drawing() -> Iterator[None]:
    """Our style, whatever the user's matplotlibrc says; their settings come back afterwards."""
    with style.context(["default", STYLE]), warnings.catch_warnings(action="ignore"):
        yield


def finish(sheet: Sheet, title: str, caption: str) -> Plot:
    figure = layout.draw(sheet)
    figure.savefig(content := io.BytesIO(), format="svg", dpi=120, metadata={"Date": None, "Creator": None})
    image = _GEOMETRY.sub(lambda found: _FINE_DIGITS.sub(b"", found[0]), content.getvalue())
    return Plot(title, caption, "data:image/svg+xml;base64," + base64.b64encode(image).decode(), sheet, figure)


def panels(
    count: int, most_across: int, height: float, widest: float = 5.2, sharex: bool = False, sharey: bool = False
) -> tuple[Sheet, list[Panel]]:
    """A panel's `height` and `widest` are in inches. A shared scale has its labels only at the grid's edge."""
    down = math.ceil(count / most_across)
    across = math.ceil(count / down)  # so that the last row is as full as can be
    steps = 5 if count > 2 else 7
    x, y, grid = Scale(steps), Scale(steps), []
    for at in range(count):
        panel = Panel(*divmod(at, across), x if sharex else Scale(steps), y if sharey else Scale(steps))
        panel.has_x_labels = not sharex or at + across >= count
        panel.has_y_labels = not sharey or panel.column == 0
        grid.append(panel)
    return Sheet((min(WIDTH, across * widest), down * height + 0.5), grid), grid


def label(text: str, most: int = 30) -> str:
    """A name that fits a plot. The tables have it in full."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
