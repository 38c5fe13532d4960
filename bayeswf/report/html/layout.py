"""From a sheet to a Matplotlib figure: the panels' places, marks, axes and labels. Lengths are in points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from numpy.typing import ArrayLike

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.report.html.lettering import LINE, SIZE, Lettering, Style, Words, text_width
from bayeswf.report.html.panel import Mark, Panel, Sheet
from bayeswf.report.html.scales import Ticks

POINTS_AN_INCH = 72
TICK, GAP, MARGIN = 3.5, 3.0, 4.0  # a tick's length, the room between it and its label, and that round each panel
TEXT = LINE * SIZE  # the height of a title
LEAST_PANEL = 20  # however long its labels are
KEY, AFTER_KEY = 18, 16  # the length of a sample in the legend, and the room after its name

# A larger cloud or a longer line is drawn as pixels, so that the size of the page does not grow with them.
MOST_VECTOR_POINTS = {"dots": 500, "line": 600}
_LAYERS = {"area": 1, "line": 2, "dots": 3}

type Point = tuple[float, float]


def draw(sheet: Sheet) -> Figure:
    """All panels get one size, as large as their labels, the sheet's own titles and its legend leave room for."""
    pen = _Pen(sheet.inches)
    right, top = pen.size[0], pen.size[1] - _draw_legend(pen, sheet)
    left, bottom = (TEXT + GAP if title else 0 for title in (sheet.y_title, sheet.x_title))
    pen.text(sheet.x_title, ((left + right) / 2, MARGIN), Style(up="bottom"))
    pen.text(sheet.y_title, (MARGIN, (bottom + top) / 2), Style(up="top", angle=90))

    frames = [_Frame(panel) for panel in sheet.panels]
    columns = [[each for each in frames if each.column == at] for at in sorted({each.column for each in frames})]
    rows = [[each for each in frames if each.row == at] for at in sorted({each.row for each in frames})]
    width, lefts = _share(right - left, [(max(f.left for f in each), max(f.right for f in each)) for each in columns])
    height, tops = _share(top - bottom, [(max(f.above for f in each), max(f.below for f in each)) for each in rows])
    for frame in frames:
        box = _Box(left + lefts[frame.column], top - tops[frame.row] - height, width, height)
        _draw_content(pen, frame.panel, box)
        _draw_x(pen, frame, box)
        _draw_y(pen, frame, box)
    return pen.finish()


class _Frame:
    """A panel's ticks, and the room that they and its titles need on each side."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.row, self.column = panel, panel.row, panel.column
        self.x = panel.x.ticks if panel.has_x_labels else Ticks()
        self.y = panel.y.ticks if panel.has_y_labels else Ticks()
        self.left = MARGIN + (TICK + GAP + self.y.widest if self.y.labels else 0) + (TEXT + GAP if panel.y_title else 0)
        self.below = MARGIN + (TICK + GAP + self.x.height if self.x.labels else 0)
        self.below += TEXT if panel.x_title or self.x.note else 0
        self.above = MARGIN + (TEXT + GAP if panel.title or self.y.note else GAP)
        self.right = MARGIN + (min(self.x.widest / 2, 4 * MARGIN) if self.x.labels and not self.x.angle else 0)


@record
class _Box:
    left: float
    bottom: float
    width: float
    height: float


def _share(room: float, margins: Sequence[Point]) -> tuple[float, list[float]]:
    """One length for all, and where each starts, given the margins before and after each."""
    length = max((room - sum(map(sum, margins))) / len(margins), LEAST_PANEL)
    starts, at = [], 0.0
    for before, after in margins:
        starts.append(at + before)
        at += before + length + after
    return length, starts


class _Pen:
    def __init__(self, inches: Point) -> None:
        self._figure, self.size = Figure(figsize=inches), POINTS_AN_INCH * np.array(inches)
        self._strokes: list[Point] = []
        self._words: list[Words] = []

    def stroke(self, start: Point, end: Point) -> None:
        """Part of an axis."""
        self._strokes += [start, end, (np.nan, np.nan)]

    def text(self, text: str, at: Point, style: Style) -> None:
        if text and np.isfinite(at).all():
            self._words.append(Words(text, *at, style))

    def line(self, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        self._figure.add_artist(Line2D(np.divide(x, self.size[0]), np.divide(y, self.size[1]), **style))

    def mark(self, mark: Mark, x: Floats, y: Floats) -> None:
        layer = _LAYERS[mark.kind]
        if mark.kind == "area":
            corners = np.column_stack([x, y]) / self.size
            self._figure.add_artist(Polygon(corners, linewidth=0, zorder=layer, **mark.style))
        elif np.isfinite(x).sum() > MOST_VECTOR_POINTS[mark.kind]:  # in a layer of their own, they make one image
            self.line(x, y, zorder=layer - 0.5, rasterized=True, **mark.style)
        else:
            self.line(x, y, zorder=layer, **mark.style)

    def finish(self) -> Figure:
        x, y = np.reshape(self._strokes, (-1, 2)).T
        self.line(x, y, color=rcParams["axes.edgecolor"], linewidth=0.8, solid_capstyle="projecting", snap=True)
        self._figure.add_artist(Lettering(self._words))
        return self._figure


def _draw_legend(pen: _Pen, sheet: Sheet) -> float:
    """Centred above the panels, in as many rows as it needs. It returns their height."""
    if not sheet.keys:
        return 0
    widths = [KEY + 2 * GAP + text_width(name, SIZE) + AFTER_KEY for name, _ in sheet.keys]
    across = len(widths) if sum(widths) <= pen.size[0] else max(1, int(pen.size[0] // max(widths)))
    columns = [max(widths[at::across]) for at in range(across)]
    for at, (name, style) in enumerate(sheet.keys):
        row, column = divmod(at, across)
        x = (pen.size[0] - sum(columns) + AFTER_KEY) / 2 + sum(columns[:column])
        y = pen.size[1] - MARGIN - (row + 0.5) * (TEXT + GAP)
        pen.line([x, x + KEY / 2, x + KEY], [y, y, y], markevery=[1], **style)
        pen.text(name, (x + KEY + 2 * GAP, y), Style("left"))
    return MARGIN + (row + 1) * (TEXT + GAP)


def _draw_content(pen: _Pen, panel: Panel, box: _Box) -> None:
    for mark in panel.marks:
        x = mark.x if mark.relative == "x" else panel.x.shares(mark.x)
        y = mark.y if mark.relative == "y" else panel.y.shares(mark.y)
        pen.mark(mark, box.left + box.width * x, box.bottom + box.height * y)
    for note in panel.notes:
        along = 0 if note.x is None else panel.x.shares(np.array([note.x]))[0]
        up = panel.y.shares(np.array([note.y]))[0]
        at = box.left + box.width * along + note.shift[0], box.bottom + box.height * up + note.shift[1]
        pen.text(note.text, at, note.style)
    above = box.left + box.width / 2, box.bottom + box.height + GAP
    pen.text(panel.title, above, Style(up="bottom", size=panel.title_size))


def _draw_x(pen: _Pen, frame: _Frame, box: _Box) -> None:
    left, bottom, ticks = box.left, box.bottom, frame.x.without_overlaps(box.width)
    if frame.panel.has_x_line:
        pen.stroke((left, bottom), (left + box.width, bottom))
    style = Style(
        "right" if ticks.angle else "center", "center" if ticks.angle == 90 else "top", ticks.size, ticks.angle
    )
    for share, label in zip(ticks.shares, ticks.labels, strict=True):
        x = left + share * box.width
        pen.stroke((x, bottom), (x, bottom - TICK))
        pen.text(label, (x, bottom - TICK - GAP), style)
    under = bottom - frame.below + MARGIN
    pen.text(frame.panel.x_title, (left + box.width / 2, under), Style(up="bottom"))
    pen.text(ticks.note, (left + box.width, under), Style("right", "bottom", ticks.size))


def _draw_y(pen: _Pen, frame: _Frame, box: _Box) -> None:
    left, bottom, ticks = box.left, box.bottom, frame.y
    if frame.panel.has_y_line:
        pen.stroke((left, bottom), (left, bottom + box.height))
    for share, label in zip(ticks.shares, ticks.labels, strict=True):
        y = bottom + share * box.height
        pen.stroke((left, y), (left - TICK, y))
        pen.text(label, (left - TICK - GAP, y), Style("right", size=ticks.size))
    pen.text(frame.panel.y_title, (left - frame.left + MARGIN, bottom + box.height / 2), Style(up="top", angle=90))
    pen.text(ticks.note, (left, bottom + box.height + GAP), Style("right", "bottom", ticks.size))
