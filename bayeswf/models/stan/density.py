"""A program on its training rows, as a sampler sees it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import Posterior
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import ModelDensity
from bayeswf.models.stan import variants
from bayeswf.models.stan.feed import Feed
from bayeswf.models.stan.flow import Flow
from bayeswf.models.stan.program import Program
from bayeswf.models.stan.runtime import build_id
from bayeswf.models.stan.scope import Scope
from bayeswf.store.cache import digest

START_RADIUS = 2.0  # Stan's own


@dataclass(frozen=True, eq=False)
class StanDensity(ModelDensity):
    """The program as it was written, with its own parameterisation. On a worker there is no `as_posterior`."""

    scope: Scope
    as_posterior: Callable[[Chains], Posterior] | None = None

    @property
    def size(self) -> int:
        return self.scope.fitted_layout.size

    @cached_property
    def key(self) -> str:
        data = self.scope.fitted_sheet.data
        return digest("stan", build_id(), self.scope.program.source.lines, list(data), *data.values())

    def entry(self) -> Entry:
        return self.scope.narrow(self.scope.program.flow.text).entry()

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        return START_RADIUS * spread * rng.uniform(-1, 1, self.size)

    def values(self, position: Floats) -> dict[str, Floats]:
        """Without the elements that cannot move, such as the corner of a Cholesky factor."""
        instance = self.scope.narrow(variants.generating(self.scope.program.flow, ()))
        names = instance.names()
        trial = instance.generate(self.scope.fitted_probes, np.arange(len(names)))
        moving = np.flatnonzero(~np.isclose(trial[:, 0], trial[:, 1], rtol=1e-14, atol=0))
        return dict(zip([names[at] for at in moving], instance.generate(position, moving), strict=True))

    def posterior(self, chains: Chains) -> Posterior:
        assert self.as_posterior
        return self.as_posterior(chains)


def learnt_feed(feed: Feed, rows: Ints, encoding: Encoding | None) -> Feed:
    return feed.learning(rows) if encoding is None else replace(feed, learnt=encoding.learnt)


@dataclass(frozen=True, eq=False)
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
