"""A response's log-likelihood and distribution function as graphs, through any transform, bins and censoring."""

import math
from functools import cached_property

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Depends, Node, apply, constant, leaf, log, replaced, where
from bayeswf.core.records import record
from bayeswf.models.statements.densities.distribution import IMPOSSIBLE, Dist
from bayeswf.models.statements.structure.structure import (
    Likelihood,
)

DRAWN = leaf("drawn", depends=Depends.ROW | Depends.UNKNOWN)  # a value on the scale of the distribution
RAW = leaf("raw", depends=Depends.ROW)  # one on the scale of the response
HALF_BIN = 0.5  # a binned response is the unit interval round its value


@record
class Observation:
    """A likelihood on the scale of its raw response. `transform` is a graph of RAW on the scale of `dist`."""

    likelihood: Likelihood
    dist: Dist
    y: Node
    transform: Node
    flags: tuple[Node | None, ...]  # right-, left- and interval-censored
    interval_end: Node | None
    inverse: Node  # the raw value of DRAWN

    @property
    def _step(self) -> int:
        """From a value to the next below it."""
        return 1 if self.dist.discrete else 0

    def _at(self, y: Node) -> Node:
        return replaced([self.transform], {RAW: y})[0]

    def _slope(self, y: Node) -> Node:
        return replaced(gradient(self.transform, [RAW]), {RAW: y})[0]

    @cached_property
    def _falls(self) -> Node:
        """Whether the transform decreases. Where it has no slope, as a root at 0, a point within the bin tells."""
        nearby = _defined(self._slope(self.y + HALF_BIN / 2), self._slope(self.y - HALF_BIN / 2))
        return where(self._slope(self.y), self._slope(self.y), nearby) < 0

    def _between(self, low: Node, high: Node, is_bin: bool = False) -> Node:
        """log P(low < Y <= high). An end beyond the transform's domain leaves the interval open on that side."""
        if self.transform == RAW:
            return self.dist.between(low, high, constant(2 * HALF_BIN) if is_bin else None)
        far = where(self._falls, -math.inf, math.inf)
        start, end = _defined(self._at(low), -far), _defined(self._at(high), far)
        lower, upper = where(self._falls, end - self._step, start), where(self._falls, start - self._step, end)
        width = upper - lower if is_bin else None
        mass = self.dist.between(lower, upper, width)
        if not self.dist.atoms:
            return mass
        return where(self._falls, self.dist.before_atoms.between(lower, upper, width), mass)

    def _tail(self, y: Node, lower: bool, strict: bool) -> Node:
        """A transform that falls turns one tail into the other. With `strict`, an atom at `y` is in the upper one."""
        at = self._at(y)
        rising, falling = (self.dist.before_atoms, self.dist) if strict else (self.dist, self.dist.before_atoms)
        same, other = (rising.logcdf, falling.logccdf) if lower else (rising.logccdf, falling.logcdf)
        tail = where(self._falls, other(at - self._step), same(at))
        return tail if at == y else where(apply("==", at, at), tail, IMPOSSIBLE if lower else 0)

    def logcdf(self, x: Node, strict: bool = False) -> Node:
        return self._tail(x, lower=True, strict=strict)

    def logccdf(self, x: Node, strict: bool = False) -> Node:
        return self._tail(x, lower=False, strict=strict)

    @property
    def _edges(self) -> tuple[Node, Node]:
        """The response is an event of the form low < Y <= high."""
        if self.likelihood.binned:
            return self.y - HALF_BIN, self.y + HALF_BIN
        return self.y - self._step, self.y

    @property
    def _interval(self) -> tuple[Node, Node]:
        """An interval-censored response is an event of the same form. As in brms, its recorded value is left out."""
        assert self.interval_end is not None
        end = self.interval_end + HALF_BIN if self.likelihood.binned else self.interval_end
        return self._edges[1], end

    @cached_property
    def log_lik(self) -> Node:
        low, high = self._edges
        right, left, interval = self.flags
        term = self._between(low, high, is_bin=True) if self.likelihood.binned else self.dist.logp(self._at(self.y))
        if not self.likelihood.binned and not self.dist.discrete:
            term = term + where(self.dist.is_atom(self._at(self.y)), 0, log(apply("abs", self._slope(self.y))))
        if right:
            term = where(right, self.logccdf(_only(right, low), strict=not self.likelihood.binned), term)
        if interval:
            start, end = (_only(interval, edge) for edge in self._interval)
            term = where(interval, self._between(start, end), term)
        if left:
            term = where(left, self.logcdf(_only(left, high)), term)
        return term

    @cached_property
    def log_cdfs(self) -> tuple[Node, Node]:
        """At the two ends of what is known of the response."""
        low, high = self._edges
        right, left, interval = self.flags
        if interval:
            low, high = where(interval, self._interval[0], low), where(interval, self._interval[1], high)
        below = self.logcdf(low)
        if self.dist.atoms and not self.likelihood.binned:
            below = where(interval or 0, below, self.logcdf(low, strict=True))
        return where(left or 0, IMPOSSIBLE, below), where(right or 0, 0, self.logcdf(high))


def _defined(x: Node, otherwise: Node) -> Node:
    return where(apply("==", x, x), x, otherwise)


def _only(flag: Node, edge: Node) -> Node:
    """Every row works out every branch. So those without the flag take their tail at infinity, which costs nothing."""
    return where(flag, edge, math.inf)
