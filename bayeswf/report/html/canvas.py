"""What all plots share: the style, a grid of panels, and the way from a figure to an image in the page."""

import base64
import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeswf.core.text import printable
from bayeswf.report.html.layout import arrange

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED)  # for the best models; more could not be told apart
INK, GREY = "#1f2933", "#8792a0"
WIDTH = 10.4  # inches: the page's text column
MOST_VECTOR_POINTS, MOST_VECTOR_VERTICES = 500, 600  # a larger cloud or a longer line is drawn as pixels

# Matplotlib writes places to a millionth of a point, and a tenth is enough. Text cannot match, as its < is escaped.
_GEOMETRY = re.compile(rb'<path (id="\w+" )?d="[^"]*"|<use xlink:href="#\w+" x="[^"]*" y="[^"]*"')
_FINE_DIGITS = re.compile(rb"(?<=\.\d)\d+| (?=\n)")

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "svg.fonttype": "none",  # the browser has fonts for every script
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
    "svg.hashsalt": "bayeswf",
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # or each title is placed by measuring every tick, twice
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
}


@dataclass(frozen=True)
class Plot:
    """A figure, and its image as a data URI. The caption says how to read it."""

    title: str
    caption: str
    source: str
    figure: Figure

    @property
    def width(self) -> float:
        """In inches."""
        return self.figure.get_figwidth()


@contextmanager
def drawing() -> Iterator[None]:
    """Our style, whatever the user's matplotlibrc says; their settings come back afterwards."""
    with style.context(["default", STYLE]), warnings.catch_warnings(action="ignore"):
        yield


def finish(figure: Figure, title: str, caption: str) -> Plot:
    """Dense clouds of points and long lines become pixels, so that the size of the page does not grow with them."""
    for axes in figure.axes:
        for cloud in axes.collections:
            cloud.set_rasterized(len(np.asarray(cloud.get_offsets())) > MOST_VECTOR_POINTS)
        for line in axes.lines:
            line.set_rasterized(np.size(line.get_xdata()) > MOST_VECTOR_VERTICES)
    arrange(figure)
    figure.savefig(content := io.BytesIO(), format="svg", dpi=120, metadata={"Date": None, "Creator": None})
    image = _GEOMETRY.sub(lambda found: _FINE_DIGITS.sub(b"", found[0]), content.getvalue())
    return Plot(title, caption, "data:image/svg+xml;base64," + base64.b64encode(image).decode(), figure)


def grid_size(count: int, most_across: int, height: float, widest: float = 5.2) -> tuple[int, int, tuple[float, float]]:
    """Rows, columns and inches for so many panels of this height, with the last row as full as can be."""
    down = math.ceil(count / most_across)
    across = math.ceil(count / down)
    return down, across, (min(WIDTH, across * widest), down * height + 0.5)


def panels(
    count: int, most_across: int, height: float, widest: float = 5.2, sharex: bool = False, sharey: bool = False
) -> tuple[Figure, list[Axes]]:
    down, across, size = grid_size(count, most_across, height, widest)
    figure = Figure(figsize=size, layout="constrained")
    grid = list(figure.subplots(down, across, squeeze=False, sharex=sharex, sharey=sharey).flat)
    for at in range(count, len(grid)):
        grid[at].remove()
        grid[at - across].tick_params(labelbottom=True)
    few_ticks(grid[:count])
    return figure, grid[:count]


def few_ticks(grid: Sequence[Axes]) -> None:
    for axes in grid:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(locator := axis.get_major_locator(), MaxNLocator):
                locator.set_params(nbins=5 if len(grid) > 2 else 7, steps=[1, 2, 5, 10])


def label(text: str, most: int = 30) -> str:
    """A name that fits a plot. The tables have it in full."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
