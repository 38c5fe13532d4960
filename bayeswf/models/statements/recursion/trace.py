"""A recursion's outputs in many draws, for rows that are asked for a few at a time.

Scanning from the start for each request would take quadratic time, and keeping every row would take rows by draws of
memory. So each series is cut into stretches, and only what a stretch needs to start is kept.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.models.statements.recursion.scan import Scan
from bayeswf.models.statements.structure.design import Design

type Arguments = Callable[[Ints], Sequence[Floats]]  # the scan's, at some rows


def stretch_length(reach: int) -> int:
    """Keeps at most a quarter of the outputs, and for one lag repeats fewer steps than a request costs anyway."""
    return 12 + 4 * reach


class _Stretch(NamedTuple):
    """Positions among the scan's rows."""

    start: int
    stop: int


class Trace:
    """What is kept of a row is never worked out again, so its responses must be final when it is first asked for."""

    def __init__(self, scan: Scan, design: Design, draws: int) -> None:
        self.scan, self.draws, self.length = scan, draws, stretch_length(scan.reach)
        self.rows = scan.rows(design)
        self.steps_before = design.unbroken[self.rows] - scan.history
        self.position_of_row = np.full(len(design.table) + 1, -1)  # the last stands for the row -1
        self.position_of_row[self.rows] = np.arange(len(self.rows))
        self.kept: dict[int, Floats] = {}  # by a stretch's start, the outputs just before it

    def at(self, rows: Ints, arguments: Arguments) -> Floats:
        """Outputs by rows by draws. They are 0 for the row -1, and for rows before the recursion starts."""
        positions = self.position_of_row[rows]
        order = np.argsort(positions)
        ordered, found = positions[order], np.zeros((self.scan.output_count, len(rows), self.draws))
        stretches = self._needed(ordered[ordered >= 0])
        for block in blocks(len(stretches), self.length * self.draws):
            scanned, targets, outputs = self._scan(stretches[block], arguments)
            inside = slice(*np.searchsorted(ordered, [scanned[0], scanned[-1] + 1]))
            found[:, order[inside]] = outputs[:, targets[np.searchsorted(scanned, ordered[inside])]]
        return found

    def _needed(self, positions: Ints) -> list[_Stretch]:
        """In order: each as far as the last of these sorted positions in it, after any whose end is not yet kept."""
        starts = positions - self.steps_before[positions] % self.length
        stops = dict(zip(starts.tolist(), (positions + 1).tolist(), strict=True))
        for start in list(stops):
            while self.steps_before[start] and start not in self.kept and stops.get(start - self.length) != start:
                stops[start - self.length] = start
                start -= self.length
        return [_Stretch(*pair) for pair in sorted(stops.items())]

    def _scan(self, stretches: Sequence[_Stretch], arguments: Arguments) -> tuple[Ints, Ints, Floats]:
        """The positions in these stretches, the point of each, and the outputs by points by draws."""
        reach, (starts, stops) = self.scan.reach, np.array(stretches).T
        resumes = starts != np.append(-1, stops[:-1])  # such a stretch gets room before it for what was kept
        ends = np.cumsum(stops - starts + reach * resumes)
        scanned = np.concatenate([np.arange(*each) for each in stretches])
        targets = scanned + np.repeat(ends - stops, stops - starts)
        outputs = np.zeros((self.scan.output_count, ends[-1], self.draws))
        for start, first in zip(starts[resumes], (ends - stops + starts)[resumes], strict=True):
            if self.steps_before[start]:
                outputs[:, first - reach : first] = self.kept[start]
        inputs = np.empty((len(self.scan.arguments), len(scanned), self.draws))
        for each, values in zip(inputs, arguments(self.rows[scanned]), strict=True):
            each[:] = values
        self.scan.run(inputs, targets, outputs)
        is_whole = stops - starts == self.length
        for stop, end in zip(stops[is_whole].tolist(), ends[is_whole].tolist(), strict=True):
            self.kept[stop] = outputs[:, end - reach : end].copy()
        return scanned, targets, outputs
