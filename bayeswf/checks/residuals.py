"""What the residuals of a fit show: their spread, their largest, unequal variance, and autocorrelation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bayeswf.arrays import Floats, Ints
from bayeswf.checks.blocks import DRAW_CELLS, draw_blocks, spaced
from bayeswf.checks.job import Job
from bayeswf.checks.replicates import titled
from bayeswf.checks.verdicts import Verdict
from bayeswf.protocol import Posterior
from bayeswf.stats import residuals as tests

MOST_DRAWS, LEAST_DRAWS, CELLS = 1000, 50, 5_000_000
LEAST_ROWS = 6
MOST_LAGS = 24
MEAN = "the fitted mean"
FIRST = 0.7  # the part of the autocorrelation test's level that goes to a positive one at lag 1

type Found = dict[tuple[str, str | int], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Layout:
    """What residuals are held against. Rows of one series and time are one point; `pairs` are points by lag."""

    trends: Mapping[str, Floats]
    groups: Mapping[str, Ints]
    points: Ints | None
    pairs: Mapping[int, tuple[Ints, Ints]]

    @classmethod
    def of(cls, job: Job) -> "Layout":
        model, table, rows = job.model, job.model.table, job.rows
        indexes = {table.series, *(name for info in model.parameter_info for name in info.index)}
        trends, groups = {}, {}
        for name in dict.fromkeys(filter(None, [*model.columns, table.time, table.series])):
            if (
                name in model.responses
                or name not in table.columns
                or (column := table.column(name).take(rows)).missing.any()
            ):
                continue
            codes = column.factor[1]
            if column.numbers is not None and (name not in indexes or name == table.time) and codes.any():
                trends[name] = tests.centred_ranks(column.numbers[:, None])
            elif 0 < codes.max() < len(rows) / 2:
                groups[name] = codes
        flags = [side != 0 for side in model.censored(rows).values()]
        trends = {name: x for name, x in trends.items() if not any(_same_split(x[:, 0], flag) for flag in flags)}
        return cls(trends, groups, *(_in_time(job) if table.time else (None, {})))


def _same_split(ranks: Floats, flags: np.ndarray) -> bool:
    """Whether a column tells which rows are censored: it is then an outcome, and residuals rightly depend on it."""
    return bool(flags.any() and not flags.all() and not np.isin(ranks[flags], ranks[~flags]).any())


def _in_time(job: Job) -> tuple[Ints, dict[int, tuple[Ints, Ints]]]:
    table = job.model.table
    assert table.time is not None
    keys = np.column_stack([table.series_codes[job.rows], table.numbers(table.time)[job.rows]])
    distinct, points = np.unique(keys, axis=0, return_inverse=True)
    series, pairs = distinct[:, 0], {}
    for lag in range(1, min(MOST_LAGS, max(1, np.bincount(series.astype(np.int64)).max() // 4)) + 1):
        if len(earlier := np.flatnonzero(series[lag:] == series[:-lag])) >= LEAST_ROWS:
            pairs[lag] = (earlier, earlier + lag)
    return points.ravel(), pairs


def residual_verdicts(job: Job, fit: Posterior) -> dict[str, Verdict]:
    """For each response that has a CDF."""
    rows, layout = job.rows, Layout.of(job)
    picks = spaced(fit.size, min(max(CELLS // len(rows), LEAST_DRAWS), MOST_DRAWS))

    def work(item: tuple[int, Ints]) -> dict[str, Found]:
        part, rng = fit.select(item[1]), job.rng("residuals", item[0])
        means = {} if "expectation" in job.model.lacks else part.expectation(rows)
        pits = {name: tests.randomised_pit(*cdf, rng.random(cdf[0].shape)) for name, cdf in part.log_cdf(rows).items()}
        return {name: _measure(tests.quantile_residuals(pit), means.get(name), layout) for name, pit in pits.items()}

    done, verdicts = job.context.map(work, list(enumerate(draw_blocks(picks, len(rows), DRAW_CELLS // 4)))), {}
    for response, first in done[0].items():
        found = {key: _averaged(np.hstack([each[response][key] for each in done])) for key in first}
        farthest = np.bincount(np.concatenate([each[response]["row", ""][0] for each in done]).astype(np.int64))
        tested = {key: pair for key, pair in found.items() if pair}
        for name, verdict in _verdicts(job, response, tested, layout, int(rows[farthest.argmax()])):
            verdicts[titled(name, response, job.model)] = verdict
    return verdicts


def _measure(z: Floats, mean: Floats | None, layout: Layout) -> Found:
    found: Found = {("spread", ""): tests.spread(z), ("tails", ""): tests.largest(z)}
    found["row", ""] = (np.abs(z).argmax(axis=0) * 1.0, np.zeros(z.shape[1]))
    if len(z) >= LEAST_ROWS:
        sizes, trends = tests.sizes(z), ({} if mean is None else {MEAN: tests.centred_ranks(mean)}) | {**layout.trends}
        found |= {("trend", name): tests.correlation(sizes, ranks, len(z) - 2) for name, ranks in trends.items()}
        found |= {("group", name): tests.between_groups(sizes, codes) for name, codes in layout.groups.items()}
    if layout.points is not None:
        z = tests.group_sums(z, layout.points)
        found |= {("lag", lag): tests.correlation(z[a], z[b], len(a) - 1) for lag, (a, b) in layout.pairs.items()}
    return found


def _averaged(pair: Floats) -> tuple[float, float] | None:
    """The typical discrepancy, and the posterior predictive p-value."""
    values, chances = pair[:, ~np.isnan(pair).any(axis=0)]
    return (float(np.sort(values)[len(values) // 2]), float(chances.mean())) if len(values) else None


def _two_sided(p_value: float) -> float:
    return 2 * min(p_value, 1 - p_value)


def _verdicts(
    job: Job, response: str, found: Mapping[tuple[str, str | int], tuple[float, float]], layout: Layout, farthest: int
) -> Iterator[tuple[str, Verdict]]:
    if ("spread", "") not in found:
        return
    size, p_value = found["spread", ""]
    fault = f"The residuals of {response} are {size:.2f} times as spread out as the model expects."
    yield "residual_spread", Verdict("spread", _two_sided(p_value), fault, {"observed": size, "p_value": p_value})
    size, p_value = found["tails", ""]
    (row,) = job.model.table.describe([farthest])
    fault = f"A residual of {response} is {size:.1f} SDs{' or more' * (size >= tests.LARGEST)} from 0, at {row}."
    yield "largest_residual", Verdict("tails", p_value, fault, {"observed": size, "p_value": p_value})
    if tried := {key: pair for key, pair in found.items() if key[0] in ("trend", "group")}:
        yield "unequal_variance", _variance(response, tried)
    if lags := {int(key[1]): pair for key, pair in found.items() if key[0] == "lag"}:
        yield "autocorrelation", _autocorrelation(response, lags, layout)


def _variance(response: str, tried: Mapping[tuple[str, str | int], tuple[float, float]]) -> Verdict:
    """The fitted mean, as the usual cause, has as much of the level as all the columns together."""
    weights = {key: max(1, len(tried) - 1) if key[1] == MEAN else 1 for key in tried}
    chances = {key: (_two_sided(p) if key[0] == "trend" else p) / weights[key] for key, (_, p) in tried.items()}
    kind, against = worst = min(chances, key=chances.__getitem__)
    value, p_value = tried[worst]
    how = "differs between the levels of" if kind == "group" else "grows with" if value > 0 else "falls with"
    figures = {"observed": value, "p_value": p_value, "against": against}
    return Verdict(
        "variance", chances[worst] * sum(weights.values()), f"The error of {response} {how} {against}.", figures
    )


def _autocorrelation(response: str, lags: Mapping[int, tuple[float, float]], layout: Layout) -> Verdict:
    chances = {lag: _two_sided(p) * len(lags) / (1 - FIRST) for lag, (_, p) in lags.items()}
    first = min(lags)
    chances[first] = min(chances[first], lags[first][1] / FIRST)
    worst = min(chances, key=lambda lag: max(chances[lag], 1e-12) if chances[lag] < 0.05 else 1)
    value, p_value = lags[worst]
    figures = {"observed": value, "p_value": p_value, "lag": worst, "lags": list(lags)}
    figures |= {"acf": [r for r, _ in lags.values()], "limit": [2 / len(layout.pairs[lag][0]) ** 0.5 for lag in lags]}
    fault = f"The residuals of {response} have an autocorrelation of {value:.2f} at lag {worst}."
    return Verdict("autocorrelation", chances[worst], fault, figures)
