"""What a plot shows, in the units of its data: a sheet of panels, each with marks on two scales.

A Matplotlib `Axes` takes longer to make than all that a panel draws, and a page has over a hundred panels. So marks
are only noted here, and `layout.py` puts them straight on a figure. A mark's `style` is that of a `Line2D`, or for an
area that of a `Polygon`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.report.html.lettering import Style
from bayeswf.report.html.scales import Scale


@record(eq=False)
class Mark:
    """Along its `relative` side, its numbers are shares of the panel and not values."""

    kind: Literal["area", "line", "dots"]
    x: Floats
    y: Floats
    style: dict[str, Any]
    relative: Literal["x", "y", None] = None


@record
class Note:
    """Text that is `shift` points from a point of the data, or with no `x` from the left edge."""

    text: str
    x: float | None
    y: float
    style: Style
    shift: tuple[float, float] = (0, 0)


@dataclass(eq=False)
class Panel:
    row: int
    column: int
    x: Scale
    y: Scale
    title: str = ""
    title_size: float = 10
    x_title: str = ""
    y_title: str = ""
    has_x_labels: bool = True
    has_y_labels: bool = True
    has_x_line: bool = True
    has_y_line: bool = True
    marks: list[Mark] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add(self, mark: Mark) -> None:
        if mark.relative != "x":
            self.x.include(mark.x)
        if mark.relative != "y":
            self.y.include(mark.y)
        if mark.x.size:
            self.marks.append(mark)

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        """It breaks at a point that is not finite."""
        self.add(Mark("line", *_points(x, y), {"color": colour, **style}))

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, size: float, **style: Any) -> None:
        """`size` is their diameter in points."""
        self.add(Mark("dots", *_points(x, y), dot_style(colour, size) | style))

    def segments(
        self, x: tuple[ArrayLike, ArrayLike], y: tuple[ArrayLike, ArrayLike], colour: str, **style: Any
    ) -> None:
        """Straight lines, each from a point of the first `x` and `y` to one of the second."""
        self.add(Mark("line", *_apart(x, y), {"color": colour, "solid_capstyle": "butt", **style}))

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, alpha: float) -> None:
        points = _stacked(x, low, high)
        finite = np.flatnonzero(np.isfinite(points).all(axis=0))
        for run in np.split(finite, np.flatnonzero(np.diff(finite) > 1) + 1):
            along, lower, upper = points[:, run]
            outline = np.append(along, along[::-1]), np.append(lower, upper[::-1])
            self.add(Mark("area", *outline, {"facecolor": colour, "alpha": alpha}))

    def shade(self, start: float, end: float, colour: str, alpha: float) -> None:
        """The whole height between two values of x."""
        corners = _points([start, end, end, start], [0, 0, 1, 1])
        self.add(Mark("area", *corners, {"facecolor": colour, "alpha": alpha}, relative="y"))

    def rules_at_x(self, x: ArrayLike, colour: str, height: float = 1, **style: Any) -> None:
        """Upright lines, over the share `height` of the panel."""
        self.add(Mark("line", *_apart((x, x), (0, height)), {"color": colour, **style}, relative="y"))

    def rule_at_y(self, y: float, colour: str, **style: Any) -> None:
        self.add(Mark("line", *_points([0, 1], y), {"color": colour, **style}, relative="x"))

    def hide_y(self) -> None:
        self.has_y_labels = self.has_y_line = False


@dataclass(eq=False)
class Sheet:
    """`keys` are the legend: each is a name and a style. The titles are those that all panels share."""

    inches: tuple[float, float]
    panels: list[Panel]
    x_title: str = ""
    y_title: str = ""
    keys: list[tuple[str, dict[str, Any]]] = field(default_factory=list)


def dot_style(colour: str, size: float) -> dict[str, Any]:
    return {"color": colour, "linestyle": "none", "marker": "o", "markersize": size, "markeredgewidth": 0}


def _stacked(*values: ArrayLike) -> Floats:
    """A row for each, in which a single number is repeated."""
    return np.array(np.broadcast_arrays(*(np.array(each, dtype=float, ndmin=1) for each in values)))


def _points(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    both = _stacked(x, y)
    return both[0], both[1]


def _apart(x: tuple[ArrayLike, ArrayLike], y: tuple[ArrayLike, ArrayLike]) -> tuple[Floats, Floats]:
    """One line that a gap breaks after each segment."""
    x0, x1, y0, y1, gap = _stacked(*x, *y, np.nan)
    return np.column_stack([x0, x1, gap]).ravel(), np.column_stack([y0, y1, gap]).ravel()
