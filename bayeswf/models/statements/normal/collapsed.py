"""A statement model with its normal vector integrated out: `inference.collapsed.model.Collapsed`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Depends, Node, apply, exp, frontier, leaf, log
from bayeswf.compiler.normal_vectors import NormalVectors
from bayeswf.compiler.pencil import Pencil
from bayeswf.core.arrays import TASK_CELLS, Floats, Ints, blocks, evenly_spaced
from bayeswf.core.protocols.capabilities import summed_log_lik
from bayeswf.core.records import record
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.normal.parts import Part, balanced, parts_of
from bayeswf.models.statements.normal.system import AUDITED_DRAWS, WEIGHT_WORK, System
from bayeswf.models.statements.regression import noise_scales
from bayeswf.models.statements.starts import QUIET, Starts
from bayeswf.models.statements.values import Levels
from bayeswf.store.cache import Arrays

_LOG_MIXING = leaf("log mixing", depends=Depends.ROW | Depends.UNKNOWN)
GRADIENTS = 10  # for a draw of NUTS, on a posterior that gives it no trouble
AUDITED_TAIL = 0.005  # of each scale's draws. Rounding cuts off the density only far beyond where it fails an audit
LEAST_STEP = 16  # points worked out at once, however large the model, since each call of NumPy has its own cost


@record(eq=False)
class Scales:
    """Some points as the model reads them. `log_prior` is their density, and `factors` is factors by points."""

    sample: StatementDraws
    mixings: dict[Node, Floats]
    log_prior: Floats
    factors: Floats


@record(eq=False)
class CollapsedModel:
    """A point has the coordinates of the scales, and then the log of each mixing precision."""

    system: System

    @cached_property
    def coordinates(self) -> Coordinates:
        """Those of a position, in which the vector stands as it is."""
        names = frozenset(term.name for term in self.system.terms.priors)
        return replace(Coordinates.untuned(self.system.layout), plain=names)

    @property
    def tuning(self) -> Arrays:
        return self.coordinates.tuning

    @cached_property
    def places(self) -> Ints:
        """Of the scales, in a position."""
        is_scale = np.ones(self.system.layout.size, dtype=bool)
        is_scale[self.system.coordinates] = False
        return np.flatnonzero(is_scale)

    @property
    def size(self) -> int:
        return len(self.places) + sum(len(self.system.layout.levels[term.name]) for term in self.system.mixed)

    @property
    def vectors(self) -> NormalVectors | Pencil:
        assert self.system.vectors
        return self.system.vectors

    @property
    def work(self) -> float:
        return self.system.vectors.work + self.system.weight_work if self.system.vectors else np.inf

    @property
    def rival_work(self) -> float:
        return GRADIENTS * sum(each.work for each in self.system.residuals)

    def starts(self, rng: np.random.Generator, scattered: int) -> Floats:
        """With a scale of noise held low the data overrule the priors, which is where a second mode may be."""
        layout, starts = self.system.layout, Starts.of(Coordinates.untuned(self.system.layout))
        quiet = [layout.spans[name].start for name in noise_scales(layout.design.structure)]
        position = np.repeat(starts.home[:, None], 1 + len(quiet), axis=1)
        position[quiet, 1 + np.arange(len(quiet))] -= QUIET * starts.step[quiet]
        points = np.hstack([position, starts.scattered(rng, scattered)])[self.places]
        return np.vstack([points, np.zeros((self.size - len(points), points.shape[1]))])

    @cached_property
    def _fixed(self) -> dict[str, dict[Node, Floats]]:
        """For each scale, the parts of its prior that no point changes."""
        layout, found = self.system.layout, {}
        for name in self.system.terms.scales:
            prior = layout.model.program.priors[name]
            nodes = frontier([prior.value, prior.log_density], lambda node: not node.unknown)
            values = layout.empty.compute(nodes, layout.levels[name], self.coordinates.given(name))
            found[name] = dict(zip(nodes, values, strict=True))
        return found

    @cached_property
    def _levels(self) -> dict[str, Ints]:
        layout, index_of = self.system.layout, self.system.layout.design.structure.index_of
        return {name: layout.design.levels(index_of(name), layout.levels[name]) for name in self.system.terms.scales}

    @np.errstate(all="ignore")
    def scales(self, points: Floats) -> Scales:
        layout, known, mixings = self.system.layout, dict[str, Levels](), {}
        sample, first = replace(layout.empty, size=points.shape[1], known=known), 0
        log_prior: Floats = np.zeros(sample.size)
        for name in self.system.terms.scales:
            prior, sites = layout.model.program.priors[name], layout.levels[name]
            given = self._fixed[name] | {prior.free: points[first : first + len(sites)]}
            value, log_density = sample.compute([prior.value, prior.log_density], sites, given)
            known[name] = Levels(self._levels[name], sample.full(value, sites))
            log_prior, first = log_prior + sample.full(log_density, sites).sum(axis=0), first + len(sites)
        for term in self.system.mixed:
            assert term.mixing
            sites, half = layout.levels[term.name], term.mixing.freedom / 2
            density = half * (log(half) + _LOG_MIXING - exp(_LOG_MIXING)) - apply("lgamma", half)
            own = points[first : first + len(sites)]
            mixings[term.mixing.leaf] = np.exp(own)
            log_prior = log_prior + sample.compute([density], sites, {_LOG_MIXING: own})[0].sum(axis=0)
            first += len(sites)
        return Scales(sample, mixings, log_prior, self.system.factors.at(sample, mixings))

    def runs(self, count: int, cells: float = 0) -> Iterator[slice]:
        """Cut so many points into runs whose weights, and so many further cells for each, are quick to reach."""
        step = max(LEAST_STEP, int(TASK_CELLS / (cells + self.system.weight_work / WEIGHT_WORK)))
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    @np.errstate(all="ignore")
    def log_density(self, points: Floats) -> Floats:
        logp = np.empty(points.shape[1])
        for part in self.runs(len(logp)):
            scales = self.scales(points[:, part])
            logp[part] = scales.log_prior + self.system.log_integral(scales.factors)
        return np.where(np.isfinite(logp), logp, -np.inf)

    def complete(self, points: Floats, rng: np.random.Generator, position: Floats) -> None:
        system = self.system
        position[self.places] = points[: len(self.places)]
        for part in self.runs(points.shape[1], system.size):
            drawn = self.vectors.integrate(system.weights(self.scales(points[:, part]).factors), rng)[1]
            drawn += system.origin[:, None]
            position[system.coordinates, part] = drawn

    @cached_property
    def _parts(self) -> list[Part]:
        return parts_of(self.system)

    @property
    def part_count(self) -> int:
        return len(self._parts)

    @property
    def sweep_work(self) -> float:
        return sum(part.vectors.work + len(part.outer.places) + self.system.weight_work for part in self._parts)

    def first_vectors(self, count: int) -> Floats:
        return np.vstack([np.zeros((self.system.size, count)), np.ones(count)])

    @np.errstate(all="ignore")
    def given_rest(
        self, part: int, points: Floats, vectors: Floats, rng: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        own, scales = self._parts[part], self.scales(points)
        integral, drawn = own.vectors.integrate(own.weights(self.system.weights(scales.factors), vectors), rng)
        logp = scales.log_prior + self.system.log_constant(scales.factors) + integral
        if rng:
            vectors = own.replaced(vectors, drawn)
        return np.where(np.isfinite(logp), logp, -np.inf), vectors

    def balanced(self, point: Floats, vector: Floats) -> Floats:
        weights = self.system.weights(self.scales(point[:, None]).factors)
        return balanced(self.system, weights[:, 0], vector[:, 0])[:, None]

    def position(self, points: Floats, vectors: Floats) -> Floats:
        position = np.empty((self.system.layout.size, points.shape[1]))
        position[self.places] = points[: len(self.places)]
        position[self.system.coordinates] = vectors[:-1] + self.system.origin[:, None]
        return position

    def centred(self, point: Floats) -> "CollapsedModel":
        system = self.system.centred(self.scales(point[:, None]).factors)
        return self if system is self.system else CollapsedModel(system)

    def values(self, position: Floats, most: int) -> dict[str, Floats]:
        layout, sample, found = self.system.layout, self.coordinates.unfold(position), dict[str, Floats]()
        for name, sites in layout.levels.items():
            kept = np.arange(len(sites))
            if name in self.coordinates.plain and len(sites) > most:
                kept = np.sort(np.argsort(-_persistence(sample.known[name].values))[:most])
            labels = layout.design.reported_names(name, sites[kept])
            found |= {label: sample.known[name].values[at] for label, at in zip(labels, kept, strict=True)}
        return found

    def log_joint(self, position: Floats) -> Floats:
        sample = self.coordinates.unfold(position)
        return sum(sample.log_prior().values(), summed_log_lik(sample, sample.rows))

    def is_faithful(self, position: Floats, rng: np.random.Generator) -> bool:
        count = position.shape[1]
        depth = int(AUDITED_TAIL * count)
        far_out = np.argsort(position[self.places], axis=1)[:, [depth, -1 - depth]]
        audited = np.append(evenly_spaced(count, AUDITED_DRAWS), far_out)
        cells = len(self.system.cross_products.values) + len(self.system.layout.rows)
        samples = (self.coordinates.unfold(position[:, audited[part]]) for part in blocks(len(audited), cells))
        return all(self.system.is_faithful(each, self.system.mixings_given(each, rng)) for each in samples)


def _persistence(values: Floats) -> Floats:
    """The correlation of each row's draws with those just before, which rises too if the chains disagree."""
    found = np.empty(len(values))
    for block in blocks(len(values), values.shape[1]):
        centred = values[block] - values[block].mean(axis=1, keepdims=True, dtype=np.float64)
        found[block] = np.vecdot(centred[:, 1:], centred[:, :-1]) / np.vecdot(centred, centred)
    return found
