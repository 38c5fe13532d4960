"""The map from a statement model's unconstrained coordinates to its parameters' values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import PANEL_CELLS, Floats
from bayeswf.core.records import record
from bayeswf.models.statements.blocks import TOLERANCE
from bayeswf.models.statements.discrete.scores import SummedOut
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.layout import Item, Layout
from bayeswf.models.statements.values import Levels
from bayeswf.models.statements.whitening.evidence import Evidence
from bayeswf.models.statements.whitening.transform import Whitening, with_vector
from bayeswf.store.cache import Arrays


@record(eq=False)
class Coordinates:
    """`information`, `pull` and `ties` (outer effects by coordinates) say how each is centred (see `prior.Prior`).

    `tolerance` is that of the blocks which approximate, as the ODE solver does. The coordinates of a parameter
    in `plain` are its values, which no kernel takes: `into` turns them into coordinates that one does.
    The `whitening` gives the coordinates of a model's vector. Until there is one, a first guess serves.
    """

    layout: Layout
    information: Floats
    pull: Floats
    ties: Floats
    tolerance: float = TOLERANCE
    plain: frozenset[str] = frozenset()
    whitening: Whitening | None = None

    @classmethod
    def untuned(cls, layout: Layout) -> Self:
        most_ties = max((len(prior.ties) for prior in layout.priors.values()), default=0)
        return cls(layout, np.zeros(layout.size), np.zeros(layout.size), np.zeros((most_ties, layout.size)))

    @classmethod
    def tuned(cls, layout: Layout, tuning: Arrays) -> Self:
        plain = frozenset(compress(layout.levels, tuning["plain"]))
        found = cls(layout, tuning["information"], tuning["pull"], tuning["ties"], float(tuning["tolerance"]), plain)
        evidence = Evidence.of_arrays(layout, tuning)
        return replace(found, whitening=Whitening.of(layout, evidence)) if evidence else found

    @property
    def tuning(self) -> Arrays:
        plain = np.array([name in self.plain for name in self.layout.levels], dtype=bool)
        return {
            "information": self.information,
            "pull": self.pull,
            "ties": self.ties,
            "tolerance": np.array(self.tolerance),
            "plain": plain,
            **(self._whitening.evidence.arrays(self.layout) if self._whitening else {}),
        }

    @cached_property
    def _whitening(self) -> Whitening | None:
        if self.whitening or self.plain or not self.layout.model.compiled.vector:
            return self.whitening
        return Whitening.guessed(self.layout, self._unfolded(np.zeros((self.layout.size, 1)), 0, None))

    def whitened(self, position: Floats) -> tuple[Self, Floats]:
        """The coordinates for any vector that suit these draws, and the draws in them."""
        if not self._whitening:
            return self, position
        sample, position = self.unfold(position), position.copy()
        whitening = Whitening.of(self.layout, Evidence.at(self.layout, sample))
        position[self.layout.placement.places] = whitening.white(sample)
        return replace(self, whitening=whitening), position

    @cached_property
    def items(self) -> list[Item]:
        return self.layout.items(self.given)

    def entry(self) -> Entry:
        return self.layout.entry(self.items, self.tolerance, self._whitening.tape if self._whitening else None)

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
        free = np.asarray(position[self.layout.spans[name]], dtype=np.float64)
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
        elif values.size <= PANEL_CELLS:  # only a large parameter stays in the single precision of a large position
            values = np.asarray(values, dtype=np.float64)
        return sample.levels_at(name, self.layout.levels[name], values)

    def into(self, other: Self, position: Floats) -> Floats:
        """The same draws in other coordinates, of which none is plain."""
        sample = self.unfold(position)
        return other.position_of(sample, self.unbounded(sample, position))

    def unbounded(self, sample: StatementDraws, position: Floats) -> dict[str, Floats]:
        """Each parameter's values on the real line, at a position that unfolds to `sample`."""
        return {
            name: position[self.layout.spans[name]]
            if name in self.plain
            else self.parts(name, [prior.unbounded], sample, position)[0]
            for name, prior in self.layout.priors.items()
        }

    def position_of(self, sample: StatementDraws, unbounded: Mapping[str, Floats]) -> Floats:
        """That of these draws, which are also given on the real line. No parameter may be plain."""
        position = np.zeros((self.layout.size, sample.size))
        for name, prior in self.layout.priors.items():
            shift, stretch = self.parts(name, [prior.shift, prior.stretch], sample, position)
            position[self.layout.spans[name]] = (unbounded[name] - shift) / stretch
        if self._whitening:
            position[self.layout.placement.places] = self._whitening.white(sample)
        return position

    def unfold(self, position: Floats, seed: int = 0) -> StatementDraws:
        """The parameters' values at this position, each worked out from those before it."""
        return self._unfolded(position, seed, self._whitening)

    def continuous(self, position: Floats) -> StatementDraws:
        """The same without any discrete parameters, which are dear to draw."""
        return self._continuous(position, 0, self._whitening)

    def _unfolded(self, position: Floats, seed: int, whitening: Whitening | None) -> StatementDraws:
        sample = self._continuous(position, seed, whitening)
        if not (discrete := sample.design.structure.discrete):
            return sample
        return sample.with_levels(SummedOut(sample).drawn(sample.sites()[next(iter(discrete))], sample.rows))

    def _continuous(self, position: Floats, seed: int, whitening: Whitening | None) -> StatementDraws:
        known: dict[str, Levels] = {}
        sample = replace(self.layout.empty, size=position.shape[1], known=known, seed=seed, tolerance=self.tolerance)
        for name in self.layout.priors:
            known[name] = self.levels(name, sample, position)
            if whitening and name == self.layout.placement.vector.names[-1]:
                values = whitening.values(sample, position[self.layout.placement.places])
                known.update(with_vector(self.layout, sample, values).known)
        return sample
