"""A program on its training rows, as a sampler sees it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import ModelDensity
from bayeswf.inference.sparsity import Sparsity
from bayeswf.models.stan.centring import Centring
from bayeswf.models.stan.feed import Feed
from bayeswf.models.stan.flow import Flow
from bayeswf.models.stan.hierarchy import suited, twisted
from bayeswf.models.stan.program import Program
from bayeswf.models.stan.runtime import build_id
from bayeswf.models.stan.scope import Scope
from bayeswf.models.stan.twist import Twist
from bayeswf.store.cache import Arrays, digest

START_RADIUS = 2.0  # Stan's own


@record(eq=False)
class StanDensity(ModelDensity):
    """In the program's own coordinates, but for a `centring` and then a `twist`. A worker has no `as_posterior`."""

    scope: Scope
    as_posterior: Callable[[Chains], Posterior] | None = None
    centring: Centring | None = None
    twist: Twist | None = None
    untuned: "StanDensity | None" = None
    home: Floats | float = 0.0

    @property
    def size(self) -> int:
        return self.scope.fitted_layout.size

    @cached_property
    def key(self) -> str:
        data = self.scope.fitted_sheet.data
        return digest("stan", build_id(), self.scope.program.source.lines, list(data), *data.values())

    def entry(self) -> Entry:
        entry = self.scope.narrow(self.scope.program.flow.text).entry()
        entry = self.twist.wrap(entry) if self.twist else entry
        return self.centring.wrap(entry) if self.centring else entry

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        """As Stan starts, but round the pilot's value of any coordinate that lay beyond those starts."""
        return self.home + START_RADIUS * spread * rng.uniform(-1, 1, self.size)

    @property
    def starts_far_out(self) -> bool:
        return True

    def scatter(self, rng: np.random.Generator, count: int) -> Floats:
        """Every other point lies round the origin, so that where the pilot went hides no mode."""
        points = super().scatter(rng, count)
        points[:, ::2] -= np.reshape(self.home, (-1, 1))
        return points

    @cached_property
    def sparsity(self) -> Sparsity:
        """Tuning ties effects only to their scales, means and correlations, which touched them already."""
        return self.untuned.sparsity if self.untuned else super().sparsity

    @property
    def tuning(self) -> Arrays:
        return {name: values for each in (self.centring, self.twist) if each for name, values in each.arrays().items()}

    def retuned(self, position: Floats) -> tuple["StanDensity", Floats]:
        position = self._in_program(position)
        centring, twist = suited(self.scope, position), twisted(self.scope, position)
        position = twist.to_sampler(position) if twist else position
        position = centring.to_sampler(position) if centring else position
        middle = position.mean(axis=1)
        home = np.where(np.abs(middle) > START_RADIUS, middle, 0)
        return replace(self, centring=centring, twist=twist, untuned=self.untuned or self, home=home), position

    def _in_program(self, position: Floats) -> Floats:
        position = self.centring.to_program(position) if self.centring else position
        return self.twist.to_program(position) if self.twist else position

    def values(self, position: Floats) -> dict[str, Floats]:
        """Without the elements that cannot move, such as the corner of a Cholesky factor."""
        names, values = self.scope.bare.names(), self.scope.parameters(self._in_program(position))
        one, other = self.scope.parameters(self.scope.fitted_probes).T
        return {names[at]: values[at] for at in np.flatnonzero(~np.isclose(one, other, rtol=1e-14, atol=0))}

    def posterior(self, chains: Chains) -> Posterior:
        """The draws are kept in the program's coordinates, which every instance of it shares."""
        assert self.as_posterior
        tuned = replace(self, centring=Centring.of(chains.tuning), twist=Twist.of(chains.tuning))
        position = tuned._in_program(chains.position)
        return self.as_posterior(replace(chains, position=position, tuning={}))


def learnt_feed(feed: Feed, rows: Ints, encoding: Encoding | None) -> Feed:
    return feed.learning(rows) if encoding is None else replace(feed, learnt=encoding.learnt)


@record(eq=False)
class Traveller:
    """What a worker needs to sample a program: its text and the columns that it reads."""

    name: str
    program: Program
    feed: Feed

    @classmethod
    def of(cls, name: str, program: Program, feed: Feed, columns: tuple[str, ...]) -> "Traveller":
        kept = {*columns, feed.table.time, feed.table.series}
        cells = {name: column for name, column in feed.table.columns.items() if name in kept}
        table = replace(feed.table, columns=cells, faults={}, written={})
        return cls(name, replace(program, flow=Flow(program.flow.text)), replace(feed, table=table))

    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> StanDensity:
        return StanDensity(Scope(self.program, learnt_feed(self.feed, rows, encoding), rows, rows[:0]))
