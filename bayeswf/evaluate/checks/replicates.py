"""Statistics of replicated data sets beside those of the real one, made a block of draws at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeswf.core.arrays import TASK_CELLS, Bools, Floats, Ints
from bayeswf.core.protocols.censoring import INTERVAL, censored_kinds, censored_range
from bayeswf.core.protocols.model import Draws, Model
from bayeswf.core.protocols.needs import SIMULATION
from bayeswf.core.records import record
from bayeswf.evaluate.checks.blocks import draw_blocks
from bayeswf.evaluate.checks.job import FIGURES, CheckJob

PROBABILITIES = np.array([0.01, 0.025, *(np.arange(1, 20) / 20), 0.975, 0.99])
BAND = {"lower": 0.05, "median": 0.5, "upper": 0.95}
PLOTTED = 200  # the replicates behind a band
IMPUTATIONS = 50  # tries at a value within a censored row's range; a range with a tenth of the mass is seldom missed
BINS = 30  # of a histogram
STEPWISE_CELLS = 16 * TASK_CELLS  # a series is simulated a step at a time, which only many draws at once make up for
SLOW_BLOCKS = 8  # more than this many take long enough to show their progress

type Statistic = Callable[[Mapping[str, Floats]], Floats]
"""From responses (rows by draws) to a value for each draw, on the last axis."""


@record
class Compared:
    """A statistic in each draw. The observed one varies only where censored values are imputed."""

    observed: Floats
    replicated: Floats

    @classmethod
    def joined(cls, blocks: Sequence["Compared"]) -> "Compared":
        observed = np.concatenate([block.observed for block in blocks], axis=-1)
        return cls(observed, np.concatenate([block.replicated for block in blocks], axis=-1))

    @property
    def p_value(self) -> float:
        """P(replicated >= observed), among the replicates in which the statistic is defined."""
        return self._share(np.greater_equal)

    @property
    def chance(self) -> float:
        """Two-sided, counting the observed data set among the replicates."""
        size = np.count_nonzero(self._defined)
        return min(1, 2 * (1 + size * min(self.p_value, self._share(np.less_equal))) / (1 + size)) if size else np.nan

    @property
    def chance_of_excess(self) -> float:
        """As `chance`, for a statistic that shows a fault only by being too large."""
        return self.chance if self.p_value < 0.5 else 1

    @property
    def _defined(self) -> Bools:
        return ~np.isnan(self.observed) & ~np.isnan(self.replicated)

    def _share(self, compare: np.ufunc) -> float:
        holds = compare(self.replicated, self.observed) | np.isclose(self.replicated, self.observed, rtol=1e-12, atol=0)
        return float(holds[self._defined].mean()) if self._defined.any() else np.nan

    def figures(self) -> dict[str, Any]:
        return {
            "observed": np.median(self.observed),
            "p_value": self.p_value,
            **band(self.replicated),
            "undefined": np.count_nonzero(np.isnan(self.replicated)),
            "histogram": _histogram(self.replicated[np.isfinite(self.replicated)]),
        }


def band(values: Floats) -> dict[str, Floats]:
    """The median and central 90% along the last axis, leaving out what is undefined."""
    ordered, defined = np.sort(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    return {key: np.take_along_axis(ordered, (p * defined).astype(np.int64), -1)[..., 0] for key, p in BAND.items()}


def of_response(response: str, reduce: Callable[..., Floats]) -> Statistic:
    return lambda values: reduce(values[response], axis=0)


def titled(name: str, response: str, model: Model) -> str:
    return name if len(model.responses) == 1 else f"{name}[{response}]"


def replicate(
    job: CheckJob, draws: Draws, picks: Ints, statistics: Mapping[str, Statistic], feedback: bool, impute: bool = False
) -> dict[str, Compared]:
    """Each statistic in a replicate from each of `picks`. With `impute`, censored values of the data are drawn too."""
    if not statistics:
        return {}
    rows = job.rows
    observed = {name: values[:, None] for name, values in job.model.observed(rows).items()}
    censored = censored_kinds(job.model, rows) if impute else {}

    @np.errstate(all="ignore")
    def measure(values: Mapping[str, Floats]) -> dict[str, Floats]:
        return {name: statistic(values) for name, statistic in statistics.items()}

    as_recorded = measure(observed)
    cut = draw_blocks(picks, len(rows), STEPWISE_CELLS if feedback and job.model.lags else TASK_CELLS)

    def compare(block: int) -> dict[str, Compared]:
        part, rng = draws.select(cut[block]), job.rng("replicates", feedback, block)
        completed = {name: _completed(part, rows, name, side, rng) for name, side in censored.items() if side.any()}
        fake = measure(SIMULATION.of(part).simulate(rows, rng, feedback))
        real = measure(observed | completed) if completed else as_recorded
        return {name: Compared(_by_draw(real[name], part), _by_draw(fake[name], part)) for name in statistics}

    done = job.context.map(compare, range(len(cut)), job.label if len(cut) > SLOW_BLOCKS else "")
    return {name: Compared.joined([each[name] for each in done]) for name in statistics}


def _by_draw(values: Floats, draws: Draws) -> Floats:
    """A statistic with a value for each draw, though it may be the same in all."""
    return np.broadcast_to(values, (*values.shape[:-1], draws.size))


def category_shares(response: str, labels: Sequence[str]) -> Statistic:
    return lambda values: np.array([(values[response] == code).mean(axis=0) for code in range(len(labels))])


def distributions(job: CheckJob, draws: Draws, impute: bool = False) -> dict[str, Mapping[str, object]]:
    """By response, its quantiles or the shares of its labels: observed, and the band of the replicates."""
    labels = job.model.categories

    def quantiles(values: Floats, axis: int) -> Floats:
        return np.quantile(values, PROBABILITIES, axis=axis, method="inverted_cdf")

    statistics = {
        name: category_shares(name, labels[name][:FIGURES]) if name in labels else of_response(name, quantiles)
        for name in job.model.responses
    }
    picks = job.rng("plotted").integers(draws.size, size=PLOTTED)
    return {
        name: ({"labels": labels[name][:FIGURES]} if name in labels else {"probabilities": PROBABILITIES})
        | {"observed": np.median(each.observed, axis=-1), **band(each.replicated)}
        for name, each in replicate(job, draws, picks, statistics, not impute, impute).items()
    }


def _completed(draws: Draws, rows: Ints, response: str, side: Ints, rng: np.random.Generator) -> Floats:
    """The data with each censored value drawn from within its range (Gelman et al. 2005).

    If no draw falls there, the value is the limit, or uniform in an interval.
    """
    low, high = (edge[:, None] for edge in censored_range(draws.model, rows, response))
    values = np.repeat(draws.model.observed(rows)[response][:, None], draws.size, axis=1)
    if len(closed := np.flatnonzero(side == INTERVAL)):
        counted = response in draws.model.discrete
        inside = rng.uniform(low[closed], high[closed] + counted, (len(closed), draws.size))
        values[closed] = np.floor(inside) if counted else inside
    pending = np.flatnonzero(side)
    waiting = np.ones((len(pending), draws.size), dtype=bool)
    for _ in range(IMPUTATIONS):
        tried = SIMULATION.of(draws).simulate(rows[pending], rng, feedback=False)[response]
        within = waiting & (low[pending] <= tried) & (tried <= high[pending])
        values[pending] = np.where(within, tried, values[pending])
        waiting &= ~within
        pending, waiting = pending[waiting.any(axis=1)], waiting[waiting.any(axis=1)]
        if not len(pending):
            break
    return values


def _histogram(values: Floats) -> dict[str, object]:
    """Of the central 99%, with a bin for each value where they are a few whole numbers."""
    if not len(values):
        return {"edges": [], "counts": []}
    low, high = np.quantile(values, [0.005, 0.995], method="inverted_cdf")
    if high - low <= 2 * BINS and abs(high) < 1e15 and (values == np.round(values)).all():
        edges = np.arange(low - 0.5, high + 1)
    else:
        pad = 0 if high > low else max(abs(high), 1) / 100
        edges = np.linspace(low - pad, high + pad, BINS + 1)
    return {"edges": edges, "counts": np.histogram(values, edges)[0]}
