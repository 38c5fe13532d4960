"""The part of a statement model's density that some of its coordinates move: `protocol.Neighbourhood`.

It is worked out in NumPy, so that equations are solved once for the density and the score, with no derivatives, and
only for the series whose arguments move.
"""

from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node, in_order
from bayeswf.core.arrays import MEMO_CELLS, PANEL_CELLS, Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.usage import Usage
from bayeswf.models.statements.values import Values

LARGEST_SHARE = 0.25  # of the rows; for a larger group NumPy takes as long as the kernel does for them all
TRIAL_STEP, TRIAL_ERROR = 0.1, 1e-4  # in the coordinates, and in the log density


@record(eq=False)
class Surroundings:
    """A fit's `draws`, which stand at `position` in the coordinates of `frame`."""

    draws: Values
    frame: Coordinates
    position: Floats
    usage: Usage

    def neighbourhoods(self, unit: Ints) -> list["Near"]:
        """The smallest group that holds these rows and more; and then all rows, if there are equations to solve.

        Fields and sums over discrete values have terms that only the kernel knows.
        """
        layout = self.frame.layout
        if layout.model.compiled.vector or layout.design.structure.discrete:
            return []
        found = []
        if holding := [each for each in self._groups if len(each) > len(unit) and np.isin(unit, each).all()]:
            found.append(self._of_group(unit, min(holding, key=len)))
        if self.solutions:
            found.append(Near(self, unit, np.arange(layout.size), layout.rows, layout.rows[:0]))
        return [each for each in found if each and each.is_complete]

    @cached_property
    def _groups(self) -> list[Ints]:
        return [each for each in self.usage.rows_by_level() if len(each) <= LARGEST_SHARE * len(self.draws.rows)]

    def _of_group(self, unit: Ints, group: Ints) -> "Near | None":
        """Its own effects, with any scalars that can be moved without solving for the other rows again."""
        layout, design = self.frame.layout, self.frame.layout.design
        moves = np.zeros(layout.size, dtype=bool)
        for name, sites in self.usage.own_sites(group).items():
            index = design.structure.index_of(name)
            moves[layout.spans[name]] = np.isin(design.levels(index, layout.levels[name]), design.levels(index, sites))
        if not moves.any():
            return None
        for name in self._scalars:
            moves[layout.spans[name]] = True
        others = np.setdiff1d(layout.rows, group) if self._scalars else group[:0]
        return Near(self, unit, np.flatnonzero(moves), group, others)

    @cached_property
    def solutions(self) -> list[Node]:
        """What the likelihood reads from the blocks that approximate, which are the dear ones."""
        program = self.frame.layout.model.program
        outputs = [node for node in in_order([program.log_lik]) if node.op == "output"]
        return [node for node in outputs if program.blocks[node.tag.block].tolerance_name]

    @cached_property
    def _scalars(self) -> list[str]:
        """Those that only the likelihood reads, such as the scale of the noise, if the solutions can be kept."""
        layout, program = self.frame.layout, self.frame.layout.model.program
        if not 0 < len(self.solutions) * len(layout.rows) * self.draws.size <= MEMO_CELLS:
            return []
        readers = program.block_arguments([program.log_lik]) + [each.log_density for each in layout.priors.values()]
        read = {node.tag[0] for node in in_order(readers) if node.op == "value"}
        return [name for name, prior in layout.priors.items() if not prior.free.varies and name not in read]

    @cached_property
    def _solved(self) -> list[Floats]:
        return self.draws.compute(self.solutions, np.sort(self.draws.rows))

    def solved(self, rows: Ints, draws: Ints) -> dict[Node, Floats]:
        """The solutions where the draws stand, which all units share."""
        places = np.searchsorted(np.sort(self.draws.rows), rows)
        return {
            node: np.broadcast_to(values, (len(self.draws.rows), self.draws.size))[places].take(draws, axis=1)
            for node, values in zip(self.solutions, self._solved, strict=True)
        }


@record(eq=False)
class Near:
    """The `coordinates` move the terms of `rows`, which hold the unit, and of `others` but not their solutions."""

    around: Surroundings
    unit: Ints
    coordinates: Ints
    rows: Ints
    others: Ints

    @cached_property
    def _names(self) -> list[str]:
        spans = self.around.frame.layout.spans.items()
        return [name for name, span in spans if np.isin(self.coordinates, range(span.start, span.stop)).any()]

    def terms(self, position: Floats, draws: Ints) -> tuple[Floats, Floats]:
        pieces = blocks(len(draws), len(self.rows) + len(self.others), PANEL_CELLS)
        density, own = np.hstack([self._terms(position[:, piece], draws[piece]) for piece in pieces])
        return np.where(np.isfinite(density), density, -np.inf), own

    def _whole(self, position: Floats, draws: Ints) -> Floats:
        whole = self.around.position.take(draws, axis=1)
        whole[self.coordinates] = position
        return whole

    @np.errstate(all="ignore")
    def _terms(self, position: Floats, draws: Ints) -> Floats:
        frame, whole = self.around.frame, self._whole(position, draws)
        sample = frame.continuous(whole)
        log_lik = sample.log_lik(self.rows)
        density = log_lik.sum(axis=0)
        for name in self._names:
            density += frame.parts(name, [frame.layout.priors[name].log_density], sample, whole)[0].sum(axis=0)
        if len(self.others):
            (rest,) = sample.compute(
                [sample.model.program.log_lik], self.others, self.around.solved(self.others, draws)
            )
            density += sample.full(rest, self.others).sum(axis=0)
        return np.array([density, log_lik[np.isin(self.rows, self.unit)].sum(axis=0)])

    @property
    @np.errstate(all="ignore")
    def is_complete(self) -> bool:
        """Whether a step changes these terms by as much as the kernel's density.

        An effect may reach further than its rows, as through the prior of another or a predictor's recorded value.
        """
        draws = np.zeros(2, dtype=np.int64)
        pair = self.around.position[self.coordinates[:, None], draws]
        pair[:, 1] += TRIAL_STEP * np.cos(self.coordinates)
        whole = self.around.frame.entry().evaluate(self._whole(pair, draws), gradients=False)[0]
        rest = whole - self.terms(pair, draws)[0]
        return bool(abs(rest[1] - rest[0]) < TRIAL_ERROR)
