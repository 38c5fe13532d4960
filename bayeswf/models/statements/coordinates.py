"""The map from a statement model's unconstrained coordinates to its parameters' values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats
from bayeswf.models.statements.blocks import TOLERANCE
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.values import Levels
from bayeswf.store.cache import Arrays


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`information` and `pull` say how far each coordinate is centred (see `prior.Prior`).

    `tolerance` is that of the blocks which approximate, as the ODE solver does. The coordinates of a parameter
    in `plain` are its values, which no kernel takes: `into` turns them into coordinates that one does.
    """

    layout: Layout
    information: Floats
    pull: Floats
    tolerance: float = TOLERANCE
    plain: frozenset[str] = frozenset()

    @classmethod
    def untuned(cls, layout: Layout) -> Self:
        return cls(layout, np.zeros(layout.size), np.zeros(layout.size))

    @classmethod
    def tuned(cls, layout: Layout, tuning: Arrays) -> Self:
        plain = frozenset(compress(layout.levels, tuning["plain"]))
        return cls(layout, tuning["information"], tuning["pull"], float(tuning["tolerance"]), plain)

    @property
    def tuning(self) -> Arrays:
        plain = np.array([name in self.plain for name in self.layout.levels], dtype=bool)
        return {
            "information": self.information,
            "pull": self.pull,
            "tolerance": np.array(self.tolerance),
            "plain": plain,
        }

    def centred(self, span: slice, information: Floats, pull: Floats) -> Self:
        """With these for one parameter. A level for which they are unusable is left uncentred."""
        usable = np.isfinite(information) & np.isfinite(pull) & (information > 0)
        changed = replace(self, information=self.information.copy(), pull=self.pull.copy())
        changed.information[span] = np.where(usable, information, 0)
        changed.pull[span] = np.where(usable, pull, 0)
        return changed

    def given(self, name: str) -> dict[Node, Floats]:
        """The values of the leaves through which a parameter's prior reads its tuning."""
        information, pull = self.layout.model.program.priors[name].tuning
        span = self.layout.spans[name]
        return {information: self.information[span, None], pull: self.pull[span, None]}

    def parts(self, name: str, nodes: Sequence[Node], sample: StatementDraws, position: Floats) -> list[Floats]:
        """Graphs of a parameter's prior, each as levels by draws. `sample` holds the parameters that they read."""
        free = position[self.layout.spans[name]]
        given = self.given(name) | {self.layout.model.program.priors[name].free: free}
        return [np.broadcast_to(part, free.shape) for part in sample.compute(nodes, self.layout.levels[name], given)]

    def levels(self, name: str, sample: StatementDraws, position: Floats) -> Levels:
        values = position[self.layout.spans[name]]
        if name not in self.plain:
            (values,) = self.parts(name, [self.layout.model.program.priors[name].value], sample, position)
        return sample.levels_at(name, self.layout.levels[name], values)

    def into(self, other: Self, position: Floats) -> Floats:
        """The same draws in other coordinates, of which none is plain."""
        sample, moved = self.unfold(position), np.empty_like(position)
        for name, prior in self.layout.model.program.priors.items():
            span = self.layout.spans[name]
            unbounded = (
                position[span] if name in self.plain else self.parts(name, [prior.unbounded], sample, position)[0]
            )
            shift, stretch = other.parts(name, [prior.shift, prior.stretch], sample, position)
            moved[span] = (unbounded - shift) / stretch
        return moved

    def unfold(self, position: Floats, seed: int = 0) -> StatementDraws:
        """The parameters' values at this position, each worked out from those before it."""
        known: dict[str, Levels] = {}
        sample = replace(self.layout.empty, size=position.shape[1], known=known, seed=seed, tolerance=self.tolerance)
        for name in self.layout.model.program.priors:
            known[name] = self.levels(name, sample, position)
        return sample
