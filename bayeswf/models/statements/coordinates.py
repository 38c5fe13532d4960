"""The map from a statement model's unconstrained coordinates to its parameters' values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats
from bayeswf.models.statements.blocks import TOLERANCE
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.layout import Item, Layout
from bayeswf.models.statements.values import Levels
from bayeswf.store.cache import Arrays


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`information`, `pull` and `ties` (outer effects by coordinates) say how each is centred (see `prior.Prior`).

    `tolerance` is that of the blocks which approximate, as the ODE solver does. The coordinates of a parameter
    in `plain` are its values, which no kernel takes: `into` turns them into coordinates that one does.
    """

    layout: Layout
    information: Floats
    pull: Floats
    ties: Floats
    tolerance: float = TOLERANCE
    plain: frozenset[str] = frozenset()

    @classmethod
    def untuned(cls, layout: Layout) -> Self:
        most_ties = max((len(prior.ties) for prior in layout.priors.values()), default=0)
        return cls(layout, np.zeros(layout.size), np.zeros(layout.size), np.zeros((most_ties, layout.size)))

    @classmethod
    def tuned(cls, layout: Layout, tuning: Arrays) -> Self:
        plain = frozenset(compress(layout.levels, tuning["plain"]))
        return cls(layout, tuning["information"], tuning["pull"], tuning["ties"], float(tuning["tolerance"]), plain)

    @property
    def tuning(self) -> Arrays:
        plain = np.array([name in self.plain for name in self.layout.levels], dtype=bool)
        return {
            "information": self.information,
            "pull": self.pull,
            "ties": self.ties,
            "tolerance": np.array(self.tolerance),
            "plain": plain,
        }

    @cached_property
    def items(self) -> list[Item]:
        return self.layout.items(self.given)

    def entry(self) -> Entry:
        return self.layout.entry(self.items, self.tolerance)

    def centred(self, span: slice, information: Floats, pull: Floats, ties: Floats) -> Self:
        """With these for one parameter. A level for which they are unusable is left uncentred."""
        usable = np.isfinite(information) & np.isfinite(pull) & (information > 0)
        changed = replace(self, information=self.information.copy(), pull=self.pull.copy(), ties=self.ties.copy())
        changed.information[span] = np.where(usable, information, 0)
        changed.pull[span] = np.where(usable, pull, 0)
        changed.ties[: len(ties), span] = np.where(usable, ties, 0)
        return changed

    def untied(self) -> Self:
        return replace(self, ties=np.zeros_like(self.ties)) if len(self.ties) else self

    def given(self, name: str) -> dict[Node, Floats]:
        """The values of the leaves through which a parameter's prior reads its tuning."""
        prior, span = self.layout.priors[name], self.layout.spans[name]
        leaves, values = [*prior.tuning, *prior.ties.values()], [self.information, self.pull, *self.ties]
        return {leaf: each[span, None] for leaf, each in zip(leaves, values, strict=False)}

    def parts(self, name: str, nodes: Sequence[Node], sample: StatementDraws, position: Floats) -> list[Floats]:
        """Graphs of a parameter's prior, each as levels by draws. `sample` holds the parameters that they read."""
        free = position[self.layout.spans[name]]
        given = self.given(name) | {self.layout.priors[name].free: free}
        return [np.broadcast_to(part, free.shape) for part in sample.compute(nodes, self.layout.levels[name], given)]

    def placed(self, name: str, unbounded: Floats, sample: StatementDraws, position: Floats) -> Floats:
        """The position at which a parameter has these values on the real line, given the others in `sample`."""
        prior, position = self.layout.priors[name], position.copy()
        shift, stretch = self.parts(name, [prior.shift, prior.stretch], sample, position)
        position[self.layout.spans[name]] = (unbounded - shift) / stretch
        return position

    def levels(self, name: str, sample: StatementDraws, position: Floats) -> Levels:
        values = position[self.layout.spans[name]]
        if name not in self.plain:
            (values,) = self.parts(name, [self.layout.priors[name].value], sample, position)
        return sample.levels_at(name, self.layout.levels[name], values)

    def into(self, other: Self, position: Floats) -> Floats:
        """The same draws in other coordinates, of which none is plain."""
        sample, moved = self.unfold(position), np.empty_like(position)
        for name, prior in self.layout.priors.items():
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
        for name in self.layout.priors:
            known[name] = self.levels(name, sample, position)
        return sample
