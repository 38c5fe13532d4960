"""A law whose arguments are graph nodes: its log density, tails and bounds. Fitting and scoring both use these."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

from bayeswf.compiler.formulas import formula, operation
from bayeswf.compiler.graph import Node, apply, constant, exp, log, log_sum, sqrt, square, where
from bayeswf.core.records import record
from bayeswf.language.distributions import TABLED, template
from bayeswf.models.statements.densities import intervals, ordinal, stopping
from bayeswf.models.statements.densities.concentrated import for_large_shapes
from bayeswf.models.statements.densities.tails import IMPOSSIBLE, MEDIANS, log_tail, within_domains
from bayeswf.models.statements.structure.laws import CATEGORICAL, CUMULATIVE, STOPPING

type Bounds = tuple[Node | None, Node | None]
NARROW = 1e-6  # an interval with less than this share of its tail is better had from the density than by subtraction
HAIR, LEAST_HAIR = 2.0**-51, 1e-300  # a share of any number that changes it when added, and a step up from 0


def constrain(free: Node, bounds: Bounds) -> tuple[Node, Node]:
    """Map the real line into the bounds: the value and the log Jacobian."""
    low, high = bounds
    if low and high:
        share = apply("inv_logit", free)
        return low + (high - low) * share, log(high - low) + log(share) + log(1 - share)
    if low:
        return low + exp(free), free
    if high:
        return high - exp(free), free
    return free, constant(0)


@record
class Dist:
    """As `laws.Law`, with lists flattened into `args`. A categorical law is over the positions 0, 1, ...

    `least_of` changes `logp` alone: the tails are those of one draw.
    """

    name: str
    args: tuple[Node, ...]
    discrete: bool
    parts: tuple["Dist", ...] = ()
    lower: Node | None = None
    upper: Node | None = None
    least_of: int = 1
    first: int = 0  # of a categorical law's positions

    @property
    def truncated(self) -> bool:
        return bool(self.lower or self.upper)

    @property
    def untruncated(self) -> "Dist":
        return replace(self, lower=None, upper=None, least_of=1)

    @property
    def outcomes(self) -> int:
        return len(self.args) if self.name in CATEGORICAL else 0

    @property
    def weights(self) -> list[Node]:
        """A mixture's weight for each part. They sum to 1."""
        if len(self.args) == 1:
            return [self.args[0], 1 - self.args[0]]
        whole = operation("+", list(self.args))
        return [weight / whole for weight in self.args]

    @property
    def atoms(self) -> list[Node]:
        """As `Law.atoms`."""
        return [] if self.discrete else [leaf.args[0] for _, leaf in self._leaves() if leaf.name == "point"]

    @property
    def before_atoms(self) -> "Dist":
        """With each atom moved up a hair, so that its CDF is this law's P(X < x)."""
        return self._with_points_raised() if self.atoms else self

    def _with_points_raised(self) -> "Dist":
        if self.name == "point":
            return replace(self, args=(self.args[0] + apply("max", apply("abs", self.args[0]) * HAIR, LEAST_HAIR),))
        return replace(self, parts=tuple(part._with_points_raised() for part in self.parts))

    def _leaves(self) -> list[tuple[Node, "Dist"]]:
        """As `Law.leaves`, each with the log of its weight in the whole."""
        if not self.parts:
            return [(constant(0), self)]
        found = []
        for weight, part in zip(self.weights, self.parts, strict=True):
            found += [(log(weight) + inner, leaf) for inner, leaf in part._leaves()]
        return found

    @property
    def _share(self) -> "Dist":
        """Of `beta_share`, the law of the value as a share of the whole."""
        return Dist("beta", self.args[:2], discrete=False)

    def nodes(self) -> Iterator[Node]:
        yield from filter(None, (*self.args, self.lower, self.upper))
        for part in self.parts:
            yield from part.nodes()

    def mapped(self, change: Callable[[Node], Node]) -> "Dist":
        lower, upper = (edge and change(edge) for edge in (self.lower, self.upper))
        parts = tuple(part.mapped(change) for part in self.parts)
        return replace(self, args=tuple(map(change, self.args)), parts=parts, lower=lower, upper=upper)

    def formula(self, text: str, **others: Node) -> Node:
        arguments = dict(zip(TABLED[self.name].arguments, self.args, strict=True))
        return formula(template(text), arguments | others)

    def logp(self, x: Node) -> Node:
        if self.first:
            return replace(self, first=0).logp(x - self.first)
        if self.least_of > 1:
            one = replace(self, least_of=1)
            return math.log(self.least_of) + one.logp(x) + (self.least_of - 1) * one.logccdf(x)
        if self.truncated:
            return self._within(x, IMPOSSIBLE, self.untruncated.logp(x) - self._mass(), IMPOSSIBLE)
        if self.name in CUMULATIVE:
            return ordinal.logp(self.name, x, *self.args)
        if self.name in STOPPING:
            return stopping.logp(self.name, x, *self.args)
        if self.name == "categorical_logit":
            largest = operation("max", list(self.args))
            return ordinal.pick(x, self.args) - largest - log(operation("+", [exp(eta - largest) for eta in self.args]))
        return self._density(x)

    def on_real_line(self, unbounded: Node) -> tuple[Node, Node]:
        """The value within the bounds that a real number stands for, and the log density of that number."""
        if self.name == "beta_share":  # from the share itself, which keeps its digits however little is left
            share, log_density = self._share.on_real_line(unbounded)
            return self.args[2] * share, log_density
        if self.name == "stretched_beta":  # likewise, however narrow its range is
            shape, centre, radius = self.args
            share, log_density = Dist("beta", (shape, shape), discrete=False).on_real_line(unbounded)
            return centre + radius * (2 * share - 1), log_density
        value, log_jacobian = constrain(unbounded, self.bounds())
        return value, self.logp(value) + log_jacobian

    def logcdf(self, x: Node) -> Node:
        if self.truncated:
            return self._within(x, IMPOSSIBLE, self.untruncated.between(self._below(), x) - self._mass(), constant(0))
        return self._tail(constant(0), x)

    def logccdf(self, x: Node) -> Node:
        if self.truncated:
            return self._within(x, constant(0), self.untruncated.between(x, self.upper) - self._mass(), IMPOSSIBLE)
        return self._tail(constant(1), x)

    def between(self, low: Node | None, high: Node | None, bin_width: Node | None = None) -> Node:
        """log P(low < X <= high).

        A bin is mostly narrow, which is worth a shortcut. Its width is given, since a constant one saves work a row.
        """
        if low is None:
            return self.logcdf(high) if high else constant(0)
        if high is None:
            return self.logccdf(low)
        if self.truncated:
            low, high = _tighter("max", low, self._below()) or low, _tighter("min", high, self.upper) or high
            return self.untruncated.between(low, high, bin_width and high - low) - self._mass()
        if self.parts:  # between two far modes, neither tail of the whole is small
            return self._mixed(*(part.between(low, high, bin_width) for part in self.parts))
        start, middle = self.bounds()[0], (low + high) / 2
        if self.name in intervals.CLOSED:
            mass = intervals.in_closed_form(self.name, low, high, self.args, start)
        else:
            mass = self._between_tails(low, high)
        if bin_width and self.name in intervals.SERIES:
            holds, quick = intervals.SERIES[self.name](middle, bin_width, *self.args)
        elif bin_width and self.name in intervals.SMOOTH:
            holds, log_width = intervals.by_quadrature(self.name, middle, bin_width, self.args)
            quick = self._density(middle) + log_width
        else:
            return mass
        is_inside = apply("&", low < high, apply(">=", low, start) if start else 1)
        return where(apply("shortcut", apply("&", holds, is_inside)), quick, mass)

    def _between_tails(self, low: Node, high: Node) -> Node:
        """From whichever tail keeps its precision."""
        upper = low > self.formula(MEDIANS[self.name]) if self.name in MEDIANS else self.logcdf(low) > math.log(0.5)
        more, less = self._tail(upper, where(upper, low, high)), self._tail(upper, where(upper, high, low))
        mass = _log_difference(more, less)
        if self.discrete:
            return mass
        midpoint = replace(self, least_of=1).logp((low + high) / 2) + log(high - low)
        return where(apply("&", more - less < NARROW, low < high), midpoint, mass)

    def _mixed(self, *logs: Node) -> Node:
        """The log of the weighted sum, given the log of each part's density or probability."""
        return reduce(log_sum, (log(weight) + part for weight, part in zip(self.weights, logs, strict=True)))

    def _below(self) -> Node | None:
        """The largest value that the lower bound leaves out."""
        return -apply("floor", -self.lower) - 1 if self.lower and self.discrete else self.lower

    def _mass(self) -> Node:
        if self.lower == constant(1) and not self.upper and self.discrete and not self.parts:
            mass = apply("log1mexp", self.untruncated.logp(constant(0)))  # far quicker than a count's CDF
            return apply("check", mass, mass > -math.inf)
        return self.untruncated.between(self._below(), self.upper)

    def _within(self, x: Node, under: Node, inside: Node, over: Node) -> Node:
        inside = where(x < self.lower, under, inside) if self.lower else inside
        return where(x > self.upper, over, inside) if self.upper else inside

    def _tail(self, upper: Node, x: Node) -> Node:
        """Before truncation: log P(X > x) where `upper` holds, and otherwise log P(X <= x)."""
        if self.parts:
            return self._mixed(*(where(upper, part.logccdf(x), part.logcdf(x)) for part in self.parts))
        if self.name in STOPPING:
            return stopping.log_tail(self.name, upper, x, *self.args)
        if self.name not in CUMULATIVE:
            return log_tail(self.name, upper, x, self.args, self.bounds())
        eta, *cutpoints = self.args
        gap = ordinal.pick(x, cutpoints) - eta
        tail = self._latent_logcdf(where(upper, -gap, gap))
        return where(x < 0, where(upper, 0, IMPOSSIBLE), where(x < len(cutpoints), tail, where(upper, IMPOSSIBLE, 0)))

    def _latent_logcdf(self, z: Node) -> Node:
        return log(apply("Phi" if self.name == "ordered_probit" else "inv_logit", z))

    def _density(self, x: Node) -> Node:
        if self.atoms:
            return self._with_atoms(x)
        if self.parts:
            return self._mixed(*(part.logp(x) for part in self.parts))
        if self.name == "stretched_beta":
            shape, centre, radius = self.args
            return Dist("beta", (shape, shape), False).logp(0.5 + 0.5 * (x - centre) / radius) - log(2 * radius)
        if self.name == "beta_share":
            return self._share.logp(x / self.args[2]) - log(self.args[2])
        return for_large_shapes(self.name, self._tabled_density(x), x, self.args)

    def _with_atoms(self, x: Node) -> Node:
        """An atom has its probability, beside which a density counts for nothing, and any other value its density."""
        points = [(weight, leaf) for weight, leaf in self._leaves() if leaf.name == "point"]
        densities = [weight + leaf.logp(x) for weight, leaf in self._leaves() if leaf.name != "point"]
        masses = [weight + leaf.logp(x) for weight, leaf in points]
        return where(self.is_atom(x), reduce(log_sum, masses), reduce(log_sum, densities))

    def is_atom(self, x: Node) -> Node:
        return reduce(lambda found, atom: apply("|", found, apply("==", x, atom)), self.atoms, constant(0))

    def _tabled_density(self, x: Node) -> Node:
        """Minus infinity outside the support, and NaN where an argument is outside its domain."""
        row, inside = TABLED[self.name], constant(1)
        for relation, bound in ((">=", row.lower), ("<=", row.upper)):
            if bound:
                inside = apply("&", inside, apply(relation, x, self.formula(bound)))
        valid = self.formula(row.valid) if row.valid else within_domains(self.name, self.args)
        return apply("check", where(inside, self.formula(row.logp, x=x), IMPOSSIBLE), valid)

    def bounds(self) -> Bounds:
        """The support, after truncation."""
        if self.parts:
            lows, highs = zip(*(part.bounds() for part in self.parts), strict=True)
            low = operation("min", list(lows)) if all(lows) else None
            high = operation("max", list(highs)) if all(highs) else None
        elif self.outcomes:
            low, high = constant(self.first), constant(self.first + self.outcomes - 1)
        elif self.name == "stretched_beta":
            low, high = self.args[1] - self.args[2], self.args[1] + self.args[2]
        else:
            row = TABLED[self.name]
            low, high = (self.formula(text) if text else None for text in (row.lower, row.upper))
        return _tighter("max", low, self.lower), _tighter("min", high, self.upper)

    def standard(self) -> tuple[Node, Node]:
        """A rough location and scale on the real line that `constrain` maps into the bounds. Any choice is valid."""
        if self.name == "stretched_beta":
            return constant(0), sqrt(2 / self.args[0])
        if not self.parts and not self.truncated:
            location, scale = map(self.formula, TABLED[self.name].standard)
            return location, scale
        typical, spread = self._typical()
        low, high = self.bounds()
        gaps = [_positive(gap, spread) for gap in (low and typical - low, high and high - typical) if gap]
        if not gaps:
            return typical, spread
        scale = operation("+", [spread / gap for gap in gaps])
        if low and high:
            scale = scale + 4 * spread / (high - low)
        return log(reduce(lambda a, b: a / b, gaps)), scale / sqrt(1 + square(scale / len(gaps)))

    def _typical(self) -> tuple[Node, Node]:
        """A value in the middle of the law before truncation, and a spread."""
        if self.parts:
            values, spreads = zip(*(part._typical() for part in self.parts), strict=True)
            middle = operation("+", list(values)) / len(values)
            variances = [square(spread) + square(value - middle) for value, spread in zip(values, spreads, strict=True)]
            return middle, sqrt(operation("+", variances) / len(values))
        whole = self.untruncated
        location, scale = whole.standard()
        bounds = whole.bounds()
        typical = constrain(location, bounds)[0]
        return typical, constrain(location + scale, bounds)[0] - typical if any(bounds) else scale


def _log_difference(more: Node, less: Node) -> Node:
    return where(apply("<=", more, less), IMPOSSIBLE, more + apply("log1mexp", less - more))


def _positive(gap: Node, spread: Node) -> Node:
    """The gap where it is large, and a smooth positive stand-in where it is small or negative."""
    root = sqrt(square(gap) + 2 * square(spread))
    return where(gap > 0, (gap + root) / 2, square(spread) / (root - gap))


def _tighter(function: str, first: Node | None, second: Node | None) -> Node | None:
    return apply(function, first, second) if first and second else first or second
