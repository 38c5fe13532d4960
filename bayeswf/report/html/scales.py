"""The way from values to places along one side of a panel. Matplotlib's locators and formatters choose the ticks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from matplotlib import dates, ticker
from matplotlib.scale import SymmetricalLogTransform
from matplotlib.transforms import IdentityTransform, Transform
from numpy.typing import ArrayLike

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.report.html.lettering import LINE, SIZE, text_width

PADDING = 0.05  # of the values' range, at each end
APART = 3.0  # the least points between two labels


@record
class Ticks:
    """`shares` say how far along its side each of the `labels` stands. `note` is what all share, such as a year."""

    shares: Sequence[float] = ()
    labels: Sequence[str] = ()
    size: float = SIZE
    angle: float = 0
    note: str = ""

    @cached_property
    def widest(self) -> float:
        return max((text_width(label, self.size) for label in self.labels), default=0)

    @property
    def height(self) -> float:
        """Of labels that stand side by side."""
        angle = np.radians(self.angle)
        return self.widest * np.sin(angle) + LINE * self.size * np.cos(angle) if self.labels else 0

    def without_overlaps(self, length: float) -> "Ticks":
        """Every second label, or every third, if those side by side would run together along this length."""
        need = LINE * self.size if self.angle else self.widest + APART
        step = int(need // max(np.abs(np.diff(self.shares)).min(initial=np.inf) * length, 1)) + 1
        return replace(self, shares=self.shares[::step], labels=self.labels[::step])


class Scale:
    """It spans all the values that it is shown, unless `start` or `end` is set. Several panels may share one."""

    def __init__(self, most_steps: int) -> None:
        self.start: float | None = None
        self.end: float | None = None
        self.least, self.most = np.inf, -np.inf
        self._most_steps, self._size, self._angle = most_steps, SIZE, 0.0
        self._locator: ticker.Locator = ticker.MaxNLocator(most_steps, steps=[1, 2, 5, 10])
        self._formatter: ticker.Formatter = ticker.ScalarFormatter()
        self._transform: Transform = IdentityTransform()

    def include(self, values: Floats) -> None:
        finite = values[np.isfinite(values)]
        self.least, self.most = finite.min(initial=self.least), finite.max(initial=self.most)

    def name(self, places: ArrayLike, names: Sequence[str], size: float = SIZE, angle: float = 0) -> None:
        places = np.asarray(places, dtype=float)
        self.include(places)
        self._locator, self._formatter = ticker.FixedLocator(places.tolist()), ticker.FixedFormatter(names)
        self._size, self._angle = size, angle

    def name_rows(self, names: Sequence[str], padding: float = 0.5) -> None:
        """Rows 0, 1, 2 and so on, from the top down."""
        self.name(range(len(names)), names)
        self.start, self.end = len(names) - 1 + padding, -padding

    def use_whole_numbers(self) -> None:
        self._locator = ticker.MaxNLocator(self._most_steps, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)

    def use_dates(self, most_ticks: int) -> None:
        """The values are days since 1970."""
        self._locator = dates.AutoDateLocator(minticks=2, maxticks=most_ticks)
        self._formatter = dates.ConciseDateFormatter(self._locator)

    def use_logarithms(self, beyond: float) -> None:
        """On both sides of zero, and linear between."""
        self._transform = SymmetricalLogTransform(base=10, linthresh=beyond, linscale=1)
        self._locator = locator = ticker.SymmetricalLogLocator(self._transform)
        locator.set_params(numticks=6)
        self._formatter = ticker.StrMethodFormatter("{x:g}")

    @cached_property
    def limits(self) -> tuple[float, float]:
        """Not to be read before everything is drawn."""
        low, high = self._transform.transform(np.array(ticker.Locator().nonsingular(self.least, self.most)))
        padding = PADDING * (high - low)
        start, end = self._transform.inverted().transform(np.array([low - padding, high + padding]))
        return start if self.start is None else self.start, end if self.end is None else self.end

    def shares(self, values: Floats) -> Floats:
        """0 at the start and 1 at the end."""
        start, end = self._transform.transform(np.array(self.limits))
        return (self._transform.transform(values) - start) / (end - start)

    @cached_property
    def ticks(self) -> Ticks:
        for helper in (self._locator, self._formatter):
            helper.create_dummy_axis()
            assert helper.axis is not None
            helper.axis.set_view_interval(*self.limits)
        places = np.asarray(self._locator(), dtype=float)
        labels, shares = self._formatter.format_ticks(list(places)), self.shares(places)
        shown = np.flatnonzero(np.abs(shares - 0.5) <= 0.5 + 1e-9)
        note = self._formatter.get_offset() if len(shown) else ""
        return Ticks(shares[shown].tolist(), [labels[at] for at in shown], self._size, self._angle, note)
