"""Random draws and means of a `Dist`, given the values of its nodes. An argument outside its domain gives NaN."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count

import numpy as np

from bayeswf.compiler.graph import Depends, Node, constant, leaf
from bayeswf.compiler.interpret import run
from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.language.distributions import TABLED, in_domain
from bayeswf.models.statements.densities.distribution import Dist, constrain

REJECTION_ROUNDS = 30  # what is still outside the bounds then has them far out in a tail
BISECTIONS = 62  # these take an interval of 2 * LARGEST_ARCSINH below the spacing of floats
LARGEST_ARCSINH = 700.0  # its sinh is near the largest float
# A grid that finds the mass this many scales off its middle is laid again. Truncation far out causes that.
GRID_OFFSET, GRID_ROUNDS = 2, 3
CANCELLED = 1e-6  # a difference this small a share of its terms has lost too many digits
NEGLIGIBLE = 1e-13  # the share of a sum at which a falling series ends
_X = leaf("x", depends=Depends.ROW | Depends.UNKNOWN)
_SINH_STEPS = np.linspace(-4, 4, 81)  # a tenth of a scale apart in the middle, and out to 27 scales


@record
class Numeric:
    """A distribution whose every node is a leaf that numbers one of `values`, which are flat and of one length."""

    dist: Dist
    values: Sequence[Floats]

    @classmethod
    def of(cls, dist: Dist, values: Sequence[Floats], shape: tuple[int, int]) -> "Numeric":
        """`values` are those of `dist.nodes()`."""
        by_node, order, numbers = dict(zip(dist.nodes(), values, strict=True)), list[Floats](), count()

        def number(node: Node) -> Node:
            order.append(np.broadcast_to(by_node[node], shape).ravel())
            return leaf("argument", next(numbers), Depends.ROW)

        return cls(dist.mapped(number), order)

    @property
    def size(self) -> int:
        return len(self.values[0])

    def __call__(self, node: Node, x: Floats | float = 0.0) -> Floats:
        result = run([node], lambda each: np.asarray(x) if each == _X else self.values[each.tag])[0]
        return np.broadcast_to(result[0], self.size)

    def using(self, dist: Dist) -> "Numeric":
        return Numeric(dist, self.values)

    def where(self, chosen: np.ndarray | slice) -> "Numeric":
        return Numeric(self.dist, [values[chosen] for values in self.values])

    def draw(self, rng: np.random.Generator) -> Floats:
        dist = self.dist
        if dist.truncated or dist.least_of > 1:
            return self._draw_restricted(rng)
        if dist.parts:
            return self._draw_mixed(rng)
        if dist.outcomes:
            cumulative = np.cumsum(self.probabilities(), axis=0)
            outcome = dist.first + (rng.random(self.size) > cumulative[:-1]).sum(axis=0)
            return np.where(np.isfinite(cumulative[-1]), outcome, np.nan)
        args = [self(arg) for arg in dist.args]
        if dist.name == "stretched_beta":
            return args[1] + args[2] * (2 * rng.beta(args[0], args[0]) - 1)
        row = TABLED[dist.name]
        valid = np.all([in_domain(*pair) for pair in zip(row.arguments.values(), args, strict=True)], axis=0)
        args = args if valid.all() else [np.where(valid, arg, 1.0) for arg in args]
        return np.where(valid, row.draw(rng, *args), np.nan)

    def _draw_mixed(self, rng: np.random.Generator) -> Floats:
        weights = np.array([self(weight) for weight in self.dist.weights])
        draws = np.array([self.using(part).draw(rng) for part in self.dist.parts])
        chosen = (rng.random(self.size) >= np.cumsum(weights, axis=0)[:-1]).sum(axis=0)
        return np.where(in_domain("probability", weights).all(axis=0), draws[chosen, np.arange(self.size)], np.nan)

    def _weighted(self, of_part: Callable[["Numeric"], Floats]) -> Floats:
        """The weighted sum over a mixture's parts."""
        pairs = zip(self.dist.weights, self.dist.parts, strict=True)
        return np.sum([self(weight) * of_part(self.using(part)) for weight, part in pairs], axis=0)

    def probabilities(self) -> Floats:
        return np.exp([self(self.dist.logp(_X), float(self.dist.first + k)) for k in range(self.dist.outcomes)])

    def _draw_restricted(self, rng: np.random.Generator) -> Floats:
        """By rejection while that is quick, and then by inverting the CDF."""
        dist, result = self.dist, np.full(self.size, np.nan)
        if dist.least_of > 1:
            return self._invert(dist.logccdf(_X), np.log(rng.random(self.size)) / dist.least_of)
        pending, rest = np.arange(self.size), self
        for _ in range(REJECTION_ROUNDS):
            x = rest.using(dist.untruncated).draw(rng)
            outside = (x < rest(dist.lower or constant(-np.inf))) | (x > rest(dist.upper or constant(np.inf)))
            result[pending] = x
            pending, rest = pending[outside], rest.where(outside)
            if not len(pending):
                return result
        result[pending] = rest._invert(dist.logccdf(_X), np.log(rng.random(len(pending))))
        return result

    def _invert(self, log_survival: Node, target: Floats) -> Floats:
        """The least x whose log survival is at most the target, by bisection over all magnitudes."""
        low, high = np.full(self.size, -LARGEST_ARCSINH), np.full(self.size, LARGEST_ARCSINH)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            found = self(log_survival, np.floor(np.sinh(middle)) if self.dist.discrete else np.sinh(middle))
            beyond = np.where(np.isnan(found), middle > 0, found <= target)  # NaN is overflow, far out in a tail
            low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
        x = np.floor(np.sinh(high)) if self.dist.discrete else np.sinh(high)
        return np.where(np.isnan(self(log_survival, x)), np.nan, x)

    def median(self) -> Floats:
        return self._invert(self.dist.logccdf(_X), np.full(self.size, np.log(0.5)))

    def mean(self) -> Floats:
        dist = self.dist
        if dist.truncated:
            return self._truncated_mean()
        if dist.parts:
            return self._weighted(Numeric.mean)
        return self(dist.formula(TABLED[dist.name].mean))

    def _truncated_mean(self) -> Floats:
        dist, whole = self.dist, self.using(self.dist.untruncated)
        if not dist.discrete:
            mean = self.average(lambda x: x)
            return mean if all(dist.bounds()) else np.where(np.isfinite(before := whole.mean()), mean, before)
        last = np.floor(self(dist.upper)) if dist.upper else np.ceil(self(dist.lower or constant(0))) - 1
        logp = (dist if dist.upper else dist.untruncated).logp(_X)
        moment, mass = np.zeros(self.size), np.zeros(self.size)
        for k in range(int(np.nanmax(last, initial=-1)) + 1):
            share = np.where(k <= last, np.exp(self(logp, float(k))), 0)
            moment, mass = moment + k * share, mass + share
        if dist.upper:
            return moment
        rest = whole.mean() - moment
        mean = rest / np.exp(self(dist.untruncated.logccdf(_X), last))
        if (cancelled := rest < CANCELLED * moment).any():
            mean[cancelled] = self.where(cancelled)._mean_from(np.broadcast_to(last + 1, self.size)[cancelled])
        return mean

    def _mean_from(self, first: Floats) -> Floats:
        """The mean of a count that is truncated so far out that its probabilities only fall."""
        logp, moment, k = self.dist.logp(_X), np.zeros(self.size), first
        while True:
            term = k * np.exp(self(logp, k))
            moment, k = moment + term, k + 1
            if not (term > NEGLIGIBLE * moment).any():
                return moment

    def average(self, function: Callable[[Floats], Floats]) -> Floats:
        """E function(X) for a continuous X: a trapezoid rule, on a grid that thins out far from the middle.

        The function may give several values for each X, along a first axis.
        """
        if self.dist.parts and not self.dist.truncated:
            return self._weighted(lambda part: part.average(function))
        if self.dist.name == "point":
            return function(self.mean())
        location, scale = map(self, self.dist.standard())
        for _ in range(GRID_ROUNDS):
            mean, centre, spread = self._on_grid(function, location, scale)
            missed = (np.abs(centre - location) > GRID_OFFSET * scale) & (spread > 0)
            if not (self.dist.truncated and missed.any()):
                break
            location, scale = np.where(missed, centre, location), np.where(missed, spread, scale)
        return mean

    def _on_grid(self, function: Callable[[Floats], Floats], location: Floats, scale: Floats) -> tuple[Floats, ...]:
        """The function's mean, and X's centre and spread on the grid's unbounded scale."""
        value, log_jacobian = constrain(_X, self.dist.bounds())
        log_density = self.dist.logp(value) + log_jacobian
        mass, moment, first, second = np.zeros((4, self.size))
        for step in _SINH_STEPS:
            at = location + scale * np.sinh(step)
            weight = np.nan_to_num(np.exp(self(log_density, at)) * np.cosh(step) * scale, posinf=0)
            mass += weight
            moment = moment + np.where(weight > 0, weight * function(self(value, at)), 0)
            first += weight * np.sinh(step)
            second += weight * np.sinh(step) ** 2
        shift = first / mass
        return moment / mass, location + scale * shift, scale * np.sqrt(second / mass - shift**2)


@np.errstate(all="ignore")
def draw(dist: Dist, values: Sequence[Floats], shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    return Numeric.of(dist, values, shape).draw(rng).reshape(shape)


@np.errstate(all="ignore")
def draw_rows(
    dist: Dist, values: Sequence[Floats], shape: tuple[int, int], generators: Iterable[np.random.Generator]
) -> Floats:
    """As `draw`, with a generator for each row."""
    numeric, width = Numeric.of(dist, values, shape), shape[1]
    return np.array([numeric.where(slice(k * width, (k + 1) * width)).draw(rng) for k, rng in enumerate(generators)])
