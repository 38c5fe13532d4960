"""Replicated responses and their expectations, on the raw scale."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Node, constant, depending, frontier
from bayeswf.core.arrays import Floats, Ints, members
from bayeswf.core.protocols.prediction import Forecast
from bayeswf.language.distributions import DISTRIBUTIONS
from bayeswf.language.syntax import Call, Name, walk
from bayeswf.models.statements.densities.random import Numeric, draw
from bayeswf.models.statements.program import DRAWN, Observation
from bayeswf.models.statements.structure.design import Simulated
from bayeswf.models.statements.structure.linearity import has_linear_mean, responses_read
from bayeswf.models.statements.values import Values

INNER_DRAWS = 400  # for a mean within one draw, whose error is then a twentieth of the SD that it averages over
NEGLIGIBLE = 1e-9  # the chance of the counts that a sum leaves out


def simulate(sample: Values, rows: Ints, rng: np.random.Generator, feedback: bool) -> dict[str, Floats]:
    """By response, rows by draws. With `feedback`, a lag that falls on one of `rows` reads its simulated value."""
    slots = np.full(len(sample.design.table), -1)
    slots[rows] = np.arange(len(rows))
    values = {name: np.zeros((len(rows), sample.size)) for name in sample.model.program.observations}
    for _ in _draw_waves(sample, rows, rng, Simulated(slots, values, feedback)):
        pass
    return values


@np.errstate(all="ignore")
def forecast(sample: Values, rows: Ints, rng: np.random.Generator, path: Simulated) -> dict[str, Forecast]:
    """As `simulate`, with the means. Lags read `path`, which has a slot for each of `rows` and is filled in on the way.

    Where the table has a row's response, later rows read that and not the simulated value.
    """
    observations, shape = sample.model.program.observations, (len(rows), sample.size)
    found = {
        name: Forecast(np.empty(shape), np.empty(shape), np.empty((*shape, len(each.likelihood.outcomes))))
        for name, each in observations.items()
    }
    for wave in _draw_waves(sample, rows, rng, path):
        at, here = wave.positions, rows[wave.positions]
        for name, each in observations.items():
            if responses_read(sample.design.structure, each.likelihood):
                means = {other: result.expected[at] for other, result in found.items()}
                summaries = _Average(sample, each, here, path, wave.given).over_earlier_responses(means, rng)
            else:
                summaries = _summaries(sample, each, here, wave.arguments[name], path)
            found[name].drawn[at] = path.values[name][path.slots[here]]
            found[name].expected[at] = summaries[0]
            found[name].chances[at] = np.moveaxis(summaries[1:], 0, 2)
        for name in observations:
            observed = sample.design.numbers(name)
            known = here[~np.isnan(observed[here])]
            path.values[name][path.slots[known]] = observed[known, None]
    return found


@dataclass(frozen=True, eq=False)
class _Wave:
    """Rows that were drawn together, as none reads another.

    `given` holds what reads no response, and `arguments` those of each response's distribution.
    """

    positions: Ints
    given: Mapping[Node, Floats]
    arguments: Mapping[str, list[Floats]]


def _draw_waves(sample: Values, rows: Ints, rng: np.random.Generator, path: Simulated) -> Iterator[_Wave]:
    """Draw the responses into `path`, pausing after each wave. Each likelihood can read those drawn before it."""
    has_lags = path.feedback and sample.design.structure.overall.reach
    waves = _waves(sample, rows) if has_lags else [np.arange(len(rows))]
    unaffected = _unaffected(sample, rows) if len(waves) > 1 else {}
    for positions in waves:
        here, arguments = rows[positions], {}
        given = {node: values[positions] if len(values) > 1 else values for node, values in unaffected.items()}
        for name, each in sample.model.program.observations.items():
            arguments[name] = sample.compute(list(each.dist.nodes()), here, given, path)
            drawn = draw(each.dist, arguments[name], (len(here), sample.size), rng)
            path.values[name][path.slots[here]] = _raw(sample, each, drawn, here, path)
        yield _Wave(positions, given, arguments)


def _summaries(sample: Values, each: Observation, rows: Ints, arguments: list[Floats], path: Simulated) -> Floats:
    """The mean and then each category's chance, by rows by draws."""
    shape, mean = (len(rows), sample.size), _mean(sample, each, rows, arguments, path)
    if not each.likelihood.outcomes:
        return mean[None]
    return np.concatenate([mean[None], _chances(Numeric.of(each.dist, arguments, shape)).reshape(-1, *shape)])


@dataclass(frozen=True, eq=False)
class _Average:
    """`_summaries` of a response that reads others of its row, averaged over those within each draw."""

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
            average = self._summaries()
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

    def _summaries(self) -> Floats:
        return _summaries(self.sample, self.observation, self.rows, self._arguments(self.observation), self.path)

    def _numeric(self, name: str) -> Numeric:
        each = self.sample.model.program.observations[name]
        return Numeric.of(each.dist, self._arguments(each), (len(self.rows), self.sample.size))

    def _put(self, name: str, values: Floats) -> None:
        """`values` are flat, and on the scale of the response's distribution."""
        each, values = self.sample.model.program.observations[name], values.reshape(len(self.rows), -1)
        self.path.values[name][self.path.slots[self.rows]] = _raw(self.sample, each, values, self.rows, self.path)

    def _over_one(self, name: str, rng: np.random.Generator) -> Floats:
        numeric, shape = self._numeric(name), (-1, len(self.rows), self.sample.size)

        def at(values: Floats) -> Floats:
            self._put(name, values)
            return self._summaries().reshape(-1, numeric.size)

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
            total = total + self._summaries()
        return total / INNER_DRAWS


def _waves(sample: Values, rows: Ints) -> list[Ints]:
    """Positions in `rows`: the first of each series, then the second, and so on."""
    table = sample.design.table
    assert table.time is not None
    series = table.series_codes[rows]
    order = np.lexsort((table.numbers(table.time)[rows], series))
    ranks = np.empty(len(rows), dtype=np.int64)
    ranks[order] = np.arange(len(rows)) - np.searchsorted(series[order], series[order])
    return members(ranks)


def _unaffected(sample: Values, rows: Ints) -> Mapping[Node, Floats]:
    """What reads no response, ODE solutions above all, is worked out once for all waves."""
    program, structure = sample.model.program, sample.design.structure

    def reads_response(leaf: Node) -> bool:
        return leaf.op == "data" and not structure.facts(program.data[leaf.tag][0]).columns.isdisjoint(
            structure.responses
        )

    roots = [node for each in program.observations.values() for node in each.dist.nodes()]
    affected = depending(roots, reads_response)
    parts = frontier(roots, lambda node: node not in affected)
    return dict(zip(parts, sample.compute(parts, rows), strict=True))


def _raw(sample: Values, each: Observation, drawn: Floats, rows: Ints, simulated: Simulated | None) -> Floats:
    if outcomes := each.likelihood.outcomes:
        return np.array([*outcomes, np.nan])[np.nan_to_num(drawn, nan=len(outcomes)).astype(np.int64)]
    (raw,) = sample.compute([each.inverse], rows, {DRAWN: drawn}, simulated)
    return np.round(raw) if each.likelihood.binned else raw


@np.errstate(all="ignore")
def expectation(sample: Values, rows: Ints) -> dict[str, Floats]:
    return {
        name: _mean(sample, each, rows, sample.compute(list(each.dist.nodes()), rows))
        for name, each in sample.model.program.observations.items()
    }


def _chances(numeric: Numeric) -> Floats:
    return numeric.probabilities() if numeric.dist.outcomes else np.array([1 - numeric.mean(), numeric.mean()])


def _mean(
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
