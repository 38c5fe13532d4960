"""Simulated responses on the raw scale: replicates of the data, and forecasts."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayeswf.compiler.graph import Node, depending, frontier
from bayeswf.core.arrays import Floats, Ints, members
from bayeswf.core.protocols.prediction import Forecast, Means
from bayeswf.core.records import record
from bayeswf.models.statements.densities.random import draw
from bayeswf.models.statements.prediction.means import AveragedMean, mean_and_chances, mean_of, on_raw_scale
from bayeswf.models.statements.structure.design import Simulated
from bayeswf.models.statements.structure.linearity import responses_read
from bayeswf.models.statements.values import Values


def simulate(sample: Values, rows: Ints, rng: np.random.Generator, feedback: bool) -> dict[str, Floats]:
    """By response, rows by draws. With `feedback`, a lag that falls on one of `rows` reads its simulated value."""
    path = _empty_path(sample, rows, feedback)
    for _ in _draw_waves(sample, rows, rng, path):
        pass
    return dict(path.values)


@np.errstate(all="ignore")
def one_step(sample: Values, rows: Ints, rng: np.random.Generator) -> dict[str, tuple[Floats, Floats]]:
    """By response, its mean given the observed values of whatever it reads, and a draw; both are rows by draws."""
    program, path = sample.model.program, _empty_path(sample, rows, feedback=False)
    (wave,) = _draw_waves(sample, rows, rng, path)
    found = {}
    for name, each in (program.observations | program.marginals).items():
        is_as_drawn = name not in program.marginals and not responses_read(sample.design.structure, each.likelihood)
        arguments = wave.arguments[name] if is_as_drawn else sample.compute(list(each.dist.nodes()), rows)
        found[name] = mean_of(sample, each, rows, arguments), path.values[name]
    return found


@np.errstate(all="ignore")
def forecast(sample: Values, rows: Ints, rng: np.random.Generator, path: Simulated) -> dict[str, Forecast]:
    """As `simulate`, with the means. Lags read `path`, which has a slot for each of `rows` and is filled in on the way.

    Where the table has a row's response, later rows read that and not the simulated value.
    """
    program, shape = sample.model.program, (len(rows), sample.size)
    observations = program.observations | program.marginals
    found = {
        name: Forecast(np.empty(shape), np.empty(shape), np.empty((*shape, len(each.likelihood.outcomes))))
        for name, each in observations.items()
    }
    for wave in _draw_waves(sample, rows, rng, path):
        at, here = wave.positions, rows[wave.positions]
        for name, each in observations.items():
            if responses_read(sample.design.structure, each.likelihood):
                earlier = {other: result.expected[at] for other, result in found.items()}
                summaries = AveragedMean(sample, each, here, path, wave.given).over_earlier_responses(earlier, rng)
            else:
                is_joint = name in program.marginals  # then it was drawn from another distribution
                nodes = list(each.dist.nodes())
                arguments = sample.compute(nodes, here, wave.given, path) if is_joint else wave.arguments[name]
                summaries = mean_and_chances(sample, each, here, arguments, path)
            found[name].drawn[at] = path.values[name][path.slots[here]]
            found[name].expected[at] = summaries[0]
            found[name].chances[at] = np.moveaxis(summaries[1:], 0, 2)
        for name in observations:
            observed = sample.design.numbers(name)
            known = here[~np.isnan(observed[here])]
            path.values[name][path.slots[known]] = observed[known, None]
    return found


@np.errstate(all="ignore")
def means(sample: Values, rows: Ints) -> dict[str, Means]:
    """Given the observed lags. Only a response that reads another of its row needs a path, whose seed is fixed."""
    structure, program = sample.design.structure, sample.model.program
    observations = program.observations | program.marginals
    if not any(responses_read(structure, each.likelihood) for each in observations.values()):
        found = {}
        for name, each in observations.items():
            summaries = mean_and_chances(sample, each, rows, sample.compute(list(each.dist.nodes()), rows))
            found[name] = Means(summaries[0], np.moveaxis(summaries[1:], 0, 2))
        return found
    forecasts = forecast(sample, rows, np.random.default_rng(0), _empty_path(sample, rows, feedback=False))
    return {name: Means(each.expected, each.chances) for name, each in forecasts.items()}


def _empty_path(sample: Values, rows: Ints, feedback: bool) -> Simulated:
    slots = np.full(len(sample.design.table), -1)
    slots[rows] = np.arange(len(rows))
    values = {name: np.zeros((len(rows), sample.size)) for name in sample.model.program.observations}
    return Simulated(slots, values, feedback)


@record(eq=False)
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
            path.values[name][path.slots[here]] = on_raw_scale(sample, each, drawn, here, path)
        yield _Wave(positions, given, arguments)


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
        if leaf.op == "output":
            return bool(depending(program.blocks[leaf.tag.block].arguments, reads_response))
        return leaf.op == "data" and not structure.facts(program.data[leaf.tag][0]).columns.isdisjoint(
            structure.responses
        )

    roots = [node for each in program.observations.values() for node in each.dist.nodes()]
    affected = depending(roots, reads_response)
    parts = frontier(roots, lambda node: node not in affected)
    return dict(zip(parts, sample.compute(parts, rows), strict=True))
