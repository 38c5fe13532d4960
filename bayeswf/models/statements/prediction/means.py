"""The mean of a response on its raw scale, and the chance of each of its categories."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Node, constant
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.language.distributions import DISTRIBUTIONS
from bayeswf.language.syntax import Call, Name, walk
from bayeswf.models.statements.densities.random import Numeric
from bayeswf.models.statements.observation import DRAWN, Observation
from bayeswf.models.statements.structure.design import Simulated
from bayeswf.models.statements.structure.linearity import has_linear_mean, responses_read
from bayeswf.models.statements.values import Values

INNER_DRAWS = 400  # for a mean within one draw, whose error is then a twentieth of the SD that it averages over
NEGLIGIBLE = 1e-9  # the chance of the counts that a sum leaves out


@np.errstate(all="ignore")
def expectation(sample: Values, rows: Ints) -> dict[str, Floats]:
    """By response, rows by draws, given the observed values of whatever it reads but not of its joint fellows."""
    program = sample.model.program
    return {
        name: mean_of(sample, each, rows, sample.compute(list(each.dist.nodes()), rows))
        for name, each in (program.observations | program.marginals).items()
    }


def mean_and_chances(
    sample: Values, each: Observation, rows: Ints, arguments: list[Floats], path: Simulated | None = None
) -> Floats:
    """The mean and then each category's chance, by rows by draws."""
    shape, mean = (len(rows), sample.size), mean_of(sample, each, rows, arguments, path)
    if not each.likelihood.outcomes:
        return mean[None]
    return np.concatenate([mean[None], _chances(Numeric.of(each.dist, arguments, shape)).reshape(-1, *shape)])


@record(eq=False)
class AveragedMean:
    """`mean_and_chances` of a response that reads others of its row, averaged over those within each draw."""

    sample: Values
    observation: Observation
    rows: Ints
    path: Simulated
    given: Mapping[Node, Floats]

    def over_earlier_responses(self, means: Mapping[str, Floats], rng: np.random.Generator) -> Floats:
        """Exact where the mean is linear in them, by a sum or quadrature over one, and otherwise by simulation."""
        earlier, slots = self._earlier(), self.path.slots[self.rows]
        drawn = {name: self.path.values[name][slots] for name in earlier}
        if has_linear_mean(self.sample.design.structure, self.observation.likelihood):
            for name in earlier:
                self.path.values[name][slots] = means[name]
            average = self._at_path()
        else:
            average = self._over_one(earlier[0], rng) if len(earlier) == 1 else self._simulated(earlier, rng)
        for name, values in drawn.items():
            self.path.values[name][slots] = values
        return average

    def _earlier(self) -> list[str]:
        """Those that it reads and those that they read, in the order in which they are drawn."""
        structure = self.sample.design.structure
        names = responses_read(structure, self.observation.likelihood)
        for likelihood in reversed(structure.likelihoods):
            if likelihood.response in names:
                names |= responses_read(structure, likelihood)
        return [likelihood.response for likelihood in structure.likelihoods if likelihood.response in names]

    def _arguments(self, each: Observation) -> list[Floats]:
        return self.sample.compute(list(each.dist.nodes()), self.rows, self.given, self.path)

    def _at_path(self) -> Floats:
        return mean_and_chances(self.sample, self.observation, self.rows, self._arguments(self.observation), self.path)

    def _numeric(self, name: str) -> Numeric:
        each = self.sample.model.program.observations[name]
        return Numeric.of(each.dist, self._arguments(each), (len(self.rows), self.sample.size))

    def _put(self, name: str, values: Floats) -> None:
        """`values` are flat, and on the scale of the response's distribution."""
        each, values = self.sample.model.program.observations[name], values.reshape(len(self.rows), -1)
        self.path.values[name][self.path.slots[self.rows]] = on_raw_scale(
            self.sample, each, values, self.rows, self.path
        )

    def _over_one(self, name: str, rng: np.random.Generator) -> Floats:
        numeric, shape = self._numeric(name), (-1, len(self.rows), self.sample.size)

        def at(values: Floats) -> Floats:
            self._put(name, values)
            return self._at_path().reshape(-1, numeric.size)

        if not numeric.dist.discrete:
            return numeric.average(at).reshape(shape)
        total, mass = np.zeros(()), np.zeros(numeric.size)
        for count in range(INNER_DRAWS):
            chance = np.exp(numeric(numeric.dist.logp(constant(count))))
            if chance.any():
                total = total + np.where(chance == 0, 0, chance * at(np.full(numeric.size, float(count))))
            mass = mass + chance
            if not np.any(mass < 1 - NEGLIGIBLE):
                return total.reshape(shape)
        return self._simulated([name], rng)

    def _simulated(self, names: Sequence[str], rng: np.random.Generator) -> Floats:
        total = np.zeros(())
        for _ in range(INNER_DRAWS):
            for name in names:
                self._put(name, self._numeric(name).draw(rng))
            total = total + self._at_path()
        return total / INNER_DRAWS


def on_raw_scale(sample: Values, each: Observation, drawn: Floats, rows: Ints, simulated: Simulated | None) -> Floats:
    """Values of a response's distribution, with the transform on its left side undone."""
    if outcomes := each.likelihood.outcomes:
        return np.array([*outcomes, np.nan])[np.nan_to_num(drawn, nan=len(outcomes)).astype(np.int64)]
    (raw,) = sample.compute([each.inverse], rows, {DRAWN: drawn}, simulated)
    return np.round(raw) if each.likelihood.binned else raw


def _chances(numeric: Numeric) -> Floats:
    return numeric.probabilities() if numeric.dist.outcomes else np.array([1 - numeric.mean(), numeric.mean()])


def mean_of(
    sample: Values, each: Observation, rows: Ints, arguments: list[Floats], path: Simulated | None = None
) -> Floats:
    dist, shape, target = each.dist, (len(rows), sample.size), each.likelihood.target
    numeric = Numeric.of(dist, arguments, shape)
    if outcomes := each.likelihood.outcomes:
        return (np.array(outcomes) @ _chances(numeric)).reshape(shape)

    def raw(x: Floats) -> Floats:
        return sample.full(sample.compute([each.inverse], rows, {DRAWN: x.reshape(shape)}, path)[0], rows)

    response = Name(each.likelihood.response)
    steps = {node.function for node in walk(target) if isinstance(node, Call) and response in walk(node)}
    if dist.discrete or _is_linear(each.inverse):
        return raw(numeric.mean())
    if dist.name == "normal" and not dist.truncated and target == Call("log", (response,)):
        return sample.full(np.exp(arguments[0] + arguments[1] ** 2 / 2), rows)
    heavy = any(DISTRIBUTIONS[part.name].power_tail for part in dist.parts or [dist] if part.name in DISTRIBUTIONS)
    if heavy and not dist.upper and steps & {"log", "log1p", "log10"}:
        return np.full(shape, np.inf)
    return numeric.average(lambda x: raw(x).ravel()).reshape(shape)


def _is_linear(inverse: Node) -> bool:
    return not gradient(inverse, [DRAWN])[0].unknown
