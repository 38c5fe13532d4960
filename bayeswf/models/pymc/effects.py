"""The effects that belong to a unit of rows alone, found by moving each coordinate and seeing which terms follow."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.models.pymc.compiled import Window
from bayeswf.models.pymc.compiled_graph import CompiledGraph
from bayeswf.models.pymc.slices import Entangled, Slices
from bayeswf.stats.integrand import Integrand, Terms, lay_out
from bayeswf.stats.integrate import integrate
from bayeswf.stats.laplace import fit_modes

NORMALISER_ERROR = 0.02  # in the log of a conditional prior's integral; beyond it the prior is taken to have none
STUCK_STEP = 0.1  # by which to move a coordinate that is the same in every draw


@record(eq=False)
class PythonEffects:
    """`Effects`, of a Python model."""

    names: Sequence[str]
    touches: Ints
    terms: Terms


class Dependence:
    """Which terms of the density each coordinate moves, and so which coordinates only certain rows inform."""

    def __init__(self, compiled: CompiledGraph, position: Floats, training: Ints, improper: Collection[str]) -> None:
        graph = compiled.graph
        self.compiled, self.spread = compiled, position.std(1)
        at_first, at_last = self._moved(position[:, 0]), self._moved(position[:, -1])  # one draw may hide a dependence
        self.moves = [np.union1d(first, last) for first, last in zip(at_first, at_last, strict=True)]
        self.variables = [name for name, start in graph.starts.items() for _ in range(start.size)]
        self._training, self._by_row = training, dict[int, list[int]]()
        for coordinate, terms in enumerate(self.moves):
            rows = terms[terms < compiled.row_count]
            informing = rows[np.isin(rows, training)]
            if self.variables[coordinate] not in improper and len(informing) < len(training):
                for row in informing[:1] if len(informing) else rows:
                    self._by_row.setdefault(int(row), []).append(coordinate)

    def own(self, rows: Ints) -> list[int]:
        """The coordinates that some of `rows` use, and no training row outside them."""
        candidates = {coordinate for row in rows.tolist() for coordinate in self._by_row.get(row, ())}
        return [coordinate for coordinate in sorted(candidates) if not self._informed_outside(coordinate, rows)]

    def _informed_outside(self, coordinate: int, rows: Ints) -> bool:
        others = np.setdiff1d(self.moves[coordinate], rows, assume_unique=True)
        return bool(np.isin(others, self._training).any())

    def label(self, coordinate: int) -> str:
        """The reported name of the element, where the variable has one for each coordinate."""
        graph, name = self.compiled.graph, self.variables[coordinate]
        labels, at = graph.labels[name], coordinate - graph.coordinates[name].start
        return labels[at] if len(labels) == graph.starts[name].size else f"{name} (coordinate {at})"

    def stands_alone(self, coordinate: int) -> bool:
        """Whether the only prior term that it moves is its own, which then integrates to 1 over it."""
        name, moves = self.variables[coordinate], self.moves[coordinate]
        span, terms = self.compiled.graph.coordinates[name], self.compiled.outputs.spans["term", name]
        elementwise = terms.stop - terms.start == span.stop - span.start
        prior_terms = moves[moves >= self.compiled.row_count].tolist()
        own_term = terms.start + coordinate - span.start
        return elementwise and prior_terms == [own_term]

    def _moved(self, point: Floats) -> list[Ints]:
        outputs, count = self.compiled.outputs, self.compiled.term_count
        before, found = outputs.over(point[:, None], slice(count))[:, 0], []
        for block in blocks(len(point), count + len(point)):
            coordinates = np.arange(len(point))[block]
            moved = np.repeat(point[:, None], len(coordinates), axis=1)
            moved[coordinates, np.arange(len(coordinates))] += np.where(self.spread, self.spread, STUCK_STEP)[block]
            for after in outputs.over(moved, slice(count)).T:
                found.append(np.flatnonzero((after != before) & ~(np.isnan(after) & np.isnan(before))))
        return found


class Integrands:
    """Makes each unit's `Effects` for one set of draws."""

    def __init__(self, dependence: Dependence, position: Floats) -> None:
        self._dependence, self._compiled, self._position = dependence, dependence.compiled, position
        self._fixed = cache(lambda slices: Window(slices.fixed, position, slices.fixed.size))

    def of(self, rows: Ints) -> PythonEffects | None:
        """The rows' likelihoods, and the effects' prior given all other parameters, normalised and standardised."""
        if not (own := self._dependence.own(rows)):
            return None
        moved = np.unique(np.concatenate([self._dependence.moves[coordinate] for coordinate in own]))
        priors = moved[moved >= self._compiled.row_count]
        terms = np.concatenate([rows, priors])
        touches = lay_out(np.array([np.isin(terms, self._dependence.moves[coordinate]) for coordinate in own]))
        standardise = self._standardiser(own, self._raw(own, priors), touches[len(rows) :])
        return PythonEffects([self._dependence.label(at) for at in own], touches, standardise(self._raw(own, terms)))

    def _standardiser(self, own: list[int], prior: Terms, touches: Ints) -> Callable[[Terms], Terms]:
        """Changes variables so that the effects' conditional prior is near N(0, 1), and has an integral of 1."""
        size, rng = self._position.shape[1], np.random.default_rng(0)
        centre = self._position[own]
        scale = np.broadcast_to(self._dependence.spread[own, None], centre.shape)
        near = Integrand(_shifted(prior, centre, scale), touches, len(own))
        with np.errstate(all="ignore"):
            fit = fit_modes(near, np.zeros((len(own), 1)), np.arange(size), rng)
        standard = partial(_shifted, centre=centre + scale * fit.mode, scale=scale / fit.lower[: len(own)])
        if all(map(self._dependence.stands_alone, own)):
            return standard
        mass = integrate(Integrand(standard(prior), touches, len(own)), size, rng)
        log_mass = mass.log_value if mass.error < NORMALISER_ERROR else np.full(size, np.nan)
        return partial(standard, log_mass=log_mass)

    def _raw(self, own: list[int], terms: Ints) -> Terms:
        """The terms at given values of the effects, from a slice of the graph where that gives the same numbers."""
        whole = partial(self._from_whole, own, terms)
        slices = self._compiled.slices(frozenset(self._dependence.variables[coordinate] for coordinate in own))
        fixed = cache(lambda at: self._fixed(slices)[np.array([at])][0])
        sliced = partial(self._from_slices, slices, fixed, own, terms)
        draws = np.array([0, self._position.shape[1] - 1])
        swapped = self._position[own][:, draws[::-1]]  # each of two draws is tried with the other's effects
        try:
            agree = np.allclose(sliced(swapped, draws), whole(swapped, draws), rtol=1e-6, atol=1e-4, equal_nan=True)
        except Entangled:
            return whole
        return sliced if agree else whole

    def _from_whole(self, own: list[int], terms: Ints, values: Floats, draws: Ints) -> Floats:
        found = np.empty((len(terms), len(draws)))
        for block in blocks(len(draws), len(self._position)):
            points = self._position[:, draws[block]]
            points[own] = values[:, block]
            found[:, block] = self._compiled.outputs.over(points, terms)
        return found

    def _from_slices(
        self, slices: Slices, fixed: Callable[[int], Floats], own: list[int], terms: Ints, values: Floats, draws: Ints
    ) -> Floats:
        element = slices.evaluator(
            lambda at: values[own.index(at)] if at in own else self._position[at, draws], lambda at: fixed(at)[draws]
        )
        starts = [self._compiled.outputs.spans[key].start for key in self._compiled.terms]
        roots = np.searchsorted(starts, terms, side="right") - 1
        with np.errstate(all="ignore"):
            found = [element(slices.roots[root], term - starts[root]) for root, term in zip(roots, terms, strict=True)]
        return np.array([np.broadcast_to(values, len(draws)) for values in found], dtype=float)


def _shifted(terms: Terms, centre: Floats, scale: Floats, log_mass: Floats | float = 0.0) -> Terms:
    """The terms at `centre + scale * z`. The last takes the Jacobian, less `log_mass`."""
    extra = np.log(scale).sum(axis=0) - log_mass

    def at(z: Floats, draws: Ints) -> Floats:
        values = terms(centre[:, draws] + scale[:, draws] * z, draws)
        values[-1] += extra[draws]
        return values

    return at
