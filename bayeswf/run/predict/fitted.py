"""A fit beside its data, as plain arrays that are ready to draw."""

from collections.abc import Sequence
from typing import Literal

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.records import record


@record(eq=False)
class Panel:
    """`expected` is the 5%, 50% and 95% points of the mean at each of `x`; `predicted` the same for an observation."""

    title: str
    x: Floats
    expected: Floats
    predicted: Floats
    data_x: Floats
    data_y: Floats
    censored: Bools


@record(eq=False)
class FitPlot:
    """One response along one axis: a smooth `curve`, one-step `forecasts`, or `rows` in order of their expectation.

    `ticks` name the rows, `levels` the two values of a binary response, and `remarks` say what was held or left out.
    """

    kind: Literal["curve", "forecasts", "rows"]
    response: str
    along: str
    panels: Sequence[Panel]
    dates: bool = False
    ticks: Sequence[str] = ()
    levels: Sequence[str] = ()
    remarks: Sequence[str] = ()
