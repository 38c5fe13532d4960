"""Lay out a grid of panels, and draw their axes, ticks and labels. Lengths are in points.

Matplotlib's own layout builds a handful of objects for each tick and measures them all several times over, which is two
thirds of the time of a page. Here its locators and formatters still choose the ticks, and each label is measured once.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

POINTS_AN_INCH = 72
TICK, GAP, MARGIN = 3.5, 3.0, 4.0  # a tick's length, the room between it and its label, and that round each panel
LINE = 1.25  # the height of a line of text, in units of its size
LEAST_PANEL = 20  # however long its labels are

type Point = tuple[float, float]


@lru_cache(maxsize=4096)
def text_width(text: str, size: float) -> float:
    """A browser may have a font for a wide script where Matplotlib has none."""
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    narrow = "".join(letter for letter in text if unicodedata.east_asian_width(letter) not in "WF")
    return wide * size + text_to_path.get_text_width_height_descent(narrow, FontProperties(size=size), False)[0]


@dataclass(frozen=True)
class Ticks:
    """`shares` say how far along its axis each of the `labels` stands. `note` is what all share, such as a year."""

    shares: Sequence[float]
    labels: Sequence[str]
    size: float
    angle: float
    title: str
    note: str

    @classmethod
    def of(cls, axis: Axis, side: str) -> "Ticks":
        first = axis.majorTicks[0].label1
        size, formatter = float(first.get_fontsize()), axis.get_major_formatter()
        if not axis.get_tick_params().get(side, True):
            return cls([], [], size, 0, axis.get_label_text(), "")
        places = np.asarray(axis.get_major_locator()(), dtype=float)
        labels = formatter.format_ticks(list(places))
        low, high, *scaled = axis.get_transform().transform(np.array([*axis.get_view_interval(), *places]))
        shares = (np.array(scaled) - low) / (high - low)
        shown = np.flatnonzero(np.abs(shares - 0.5) <= 0.5 + 1e-9)
        note = formatter.get_offset() if len(shown) else ""
        return cls(shares[shown], [labels[at] for at in shown], size, first.get_rotation(), axis.get_label_text(), note)

    @property
    def widest(self) -> float:
        return max((text_width(label, self.size) for label in self.labels), default=0)

    @property
    def height(self) -> float:
        """Of labels that stand side by side."""
        angle = np.radians(self.angle)
        return self.widest * np.sin(angle) + LINE * self.size * np.cos(angle) if self.labels else 0

    def without_overlaps(self, length: float) -> "Ticks":
        """Every second label, or every third, if those side by side would run together along this length."""
        need = LINE * self.size if self.angle else self.widest + GAP
        step = int(need // max(np.abs(np.diff(self.shares)).min(initial=np.inf) * length, 1)) + 1
        return Ticks(self.shares[::step], self.labels[::step], self.size, self.angle, self.title, self.note)


class _Panel:
    def __init__(self, axes: Axes) -> None:
        self.axes, self.x, self.y = axes, Ticks.of(axes.xaxis, "labelbottom"), Ticks.of(axes.yaxis, "labelleft")
        place = axes.get_subplotspec()
        assert place is not None
        self.row, self.column = place.rowspan.start, place.colspan.start
        line = LINE * rcParams["font.size"]
        self.left = MARGIN + (TICK + GAP + self.y.widest if self.y.labels else 0) + (line + GAP if self.y.title else 0)
        self.below = MARGIN + (TICK + GAP + self.x.height if self.x.labels else 0)
        self.below += line if self.x.title or self.x.note else 0
        self.above = MARGIN + (line + GAP if axes.get_title() or self.y.note else GAP)
        self.right = MARGIN + (min(self.x.widest / 2, 4 * MARGIN) if self.x.labels and not self.x.angle else 0)


def arrange(figure: Figure) -> None:
    """Give all panels one size, as large as their labels, the figure's own labels and its legend leave room for."""
    figure.set_layout_engine("none")
    figure.set_layout_engine(None)
    size = POINTS_AN_INCH * figure.get_size_inches()
    panels = [_Panel(axes) for axes in figure.axes]
    left, bottom, right, top = _free_space(figure, size)
    columns = [[each for each in panels if each.column == at] for at in sorted({each.column for each in panels})]
    rows = [[each for each in panels if each.row == at] for at in sorted({each.row for each in panels})]
    width, lefts = _share(right - left, [(max(p.left for p in each), max(p.right for p in each)) for each in columns])
    height, tops = _share(top - bottom, [(max(p.above for p in each), max(p.below for p in each)) for each in rows])
    pen = _Pen(figure, size)
    for panel in panels:
        corner = left + lefts[panel.column], top - tops[panel.row] - height
        panel.axes.set_position((corner[0] / size[0], corner[1] / size[1], width / size[0], height / size[1]))
        panel.axes.set_axis_off()
        _draw_x(pen, panel, corner, width)
        _draw_y(pen, panel, corner, height)
    lines = LineCollection(pen.lines, color=rcParams["axes.edgecolor"], linewidth=0.8, capstyle="projecting")
    lines.set_transform(figure.transFigure)
    figure.add_artist(lines)


def _free_space(figure: Figure, size: np.ndarray) -> tuple[float, float, float, float]:
    """Left, bottom, right and top. A legend stands above the panels."""
    line = LINE * rcParams["font.size"] + GAP
    for text in figure.texts:
        is_upright = text.get_rotation() != 0
        text.set_position((MARGIN / size[0], 0.5) if is_upright else (0.5, MARGIN / size[1]))
    legends = (legend.get_window_extent().height * POINTS_AN_INCH / figure.dpi + MARGIN for legend in figure.legends)
    left, bottom = (line if text else 0 for text in (figure.get_supylabel(), figure.get_supxlabel()))
    return left, bottom, size[0], size[1] - max(legends, default=0)


def _share(room: float, margins: Sequence[Point]) -> tuple[float, list[float]]:
    """One length for all, and where each starts, given the margins before and after each."""
    length = max((room - sum(map(sum, margins))) / len(margins), LEAST_PANEL)
    starts, at = [], 0.0
    for before, after in margins:
        starts.append(at + before)
        at += before + length + after
    return length, starts


class _Pen:
    def __init__(self, figure: Figure, size: np.ndarray) -> None:
        self._figure, self._size = figure, size
        self.lines: list[np.ndarray] = []

    def line(self, start: Point, end: Point) -> None:
        self.lines.append(np.array([start, end]) / self._size)

    def text(self, text: str, at: Point, across: str, up: str, size: float | None = None, angle: float = 0) -> None:
        if text:
            x, y = at / self._size
            self._figure.text(x, y, text, ha=across, va=up, size=size, rotation=angle)


def _draw_x(pen: _Pen, panel: _Panel, corner: Point, width: float) -> None:
    (left, bottom), ticks = corner, panel.x.without_overlaps(width)
    if panel.axes.spines.bottom.get_visible():
        pen.line(corner, (left + width, bottom))
    for share, label in zip(ticks.shares, ticks.labels, strict=True):
        x, is_slanted = left + share * width, 0 < ticks.angle < 90
        pen.line((x, bottom), (x, bottom - TICK))
        pen.text(label, (x, bottom - TICK - GAP), "right" if is_slanted else "center", "top", ticks.size, ticks.angle)
    under = bottom - panel.below + MARGIN
    pen.text(ticks.title, (left + width / 2, under), "center", "bottom")
    pen.text(ticks.note, (left + width, under), "right", "bottom", ticks.size)


def _draw_y(pen: _Pen, panel: _Panel, corner: Point, height: float) -> None:
    (left, bottom), ticks = corner, panel.y
    if panel.axes.spines.left.get_visible():
        pen.line(corner, (left, bottom + height))
    for share, label in zip(ticks.shares, ticks.labels, strict=True):
        y = bottom + share * height
        pen.line((left, y), (left - TICK, y))
        pen.text(label, (left - TICK - GAP, y), "right", "center_baseline", ticks.size)
    pen.text(ticks.title, (left - panel.left + MARGIN, bottom + height / 2), "left", "center", angle=90)
    pen.text(ticks.note, (left, bottom + height + GAP), "right", "bottom", ticks.size)
