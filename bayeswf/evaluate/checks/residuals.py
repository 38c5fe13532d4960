"""What the residuals of a fit show: a wrong mean or spread, outliers, unequal variance, and autocorrelation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from bayeswf.core.arrays import RESIDUAL_CELLS, TASK_CELLS, Bools, Floats, Ints, draws_within, evenly_spaced
from bayeswf.core.protocols.censoring import censored_kinds
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import CDFS, SIMULATION
from bayeswf.core.records import record
from bayeswf.evaluate.checks.blocks import draw_blocks
from bayeswf.evaluate.checks.job import CheckJob
from bayeswf.evaluate.checks.replicates import titled
from bayeswf.evaluate.checks.verdicts import MEAN_OR_MEMORY, Verdict
from bayeswf.stats import residuals as tests

LEAST_DRAWS, MOST_DRAWS = 50, 1000  # each draw is a whole test, so their average settles quickly
LEAST_ROWS = 6  # with fewer, a curve or a correlation has next to no degrees of freedom left
RANKED_AMONG = 20  # replicates; their ranks keep nearly all that a CDF would tell of the mean
MOST_LAGS = 24  # two years of months, or a day of hours
POINTS_A_LAG = 4  # an autocorrelation is too noisy beyond a quarter of the series (Box and Jenkins 1976)
FEW_VALUES = 10  # a column with more may set the censored rows apart by chance
MEAN = "the fitted mean"
BEND, WIGGLE = 2, 7  # the degrees of polynomial: one in a column's values, and one in its ranks for any other shape
ROWS_A_DEGREE = 4  # so that a polynomial on few rows does not pass through them all
MOST_CROSSED = 10  # columns whose products are tried, since their pairs grow as a square
SMOOTH, FINE = ("bend", "wiggle", "levels"), ("neighbours", "product")  # the kinds of test of the mean
FINE_PART = 0.1  # of that test's level: the fine kinds are many, and must not drown the usual faults
PLAIN_FAULT = 1e-3  # a chance so small that a message may name the column or cause, though another fails by more
USUAL = 0.6  # the part of a test's level for its usual fault: errors that grow with the mean, or that persist at lag 1

type Key = tuple[str, str | int]
type Found = dict[Key, tuple[Floats, Floats]]


@record
class Typical:
    """A discrepancy's median over the draws, and the mean and the median of its upper tail probability.

    The mean is the posterior predictive p-value. The median decides: a few poor draws cannot hide a fault from it.
    """

    observed: float
    p_value: float
    chance: float

    def either_side(self) -> float:
        return 2 * min(self.chance, 1 - self.chance)

    def figures(self) -> dict[str, object]:
        return {"observed": self.observed, "p_value": self.p_value}


@record
class Covariates:
    """What residuals are held against. `trends` are the ranks of the columns in `numbers`.

    Rows of one series and time are one point, and `pairs` are points by lag.
    """

    numbers: Mapping[str, Floats]
    trends: Mapping[str, Floats]
    groups: Mapping[str, Ints]
    time: str | None
    points: Ints | None
    pairs: Mapping[int, tuple[Ints, Ints]]

    @classmethod
    def of(cls, job: CheckJob) -> "Covariates":
        model, table, rows = job.model, job.model.table, job.rows
        indexes = {table.series, *(name for info in model.parameter_info for name in info.index)} - {table.time}
        named = dict.fromkeys(filter(None, [*model.columns, table.time, table.series]))
        outcomes = {*model.responses, *model.outcome_columns} - {table.time, table.series}
        columns = {name: table.column(name).take(rows) for name in named if name not in outcomes}
        censored = [side != 0 for side in censored_kinds(model, rows).values()]
        numbers, groups = {}, {}
        for name, column in columns.items():
            codes = column.factor[1]
            if column.missing.any() or not codes.any() or any(_tells(codes, flags) for flags in censored):
                continue
            if column.numbers is not None and name not in indexes:
                numbers[name] = column.numbers[:, None]
            elif codes.max() < len(rows) / 2:
                groups[name] = codes
        trends = {name: tests.centred_ranks(values) for name, values in numbers.items()}
        points, pairs = _in_time(job) if table.time else (None, {})
        return cls(numbers, trends, groups, table.time, points, pairs)


def _tells(codes: Ints, censored: Bools) -> bool:
    """Whether a column of a few values marks the censored rows. It is an outcome, and residuals rightly follow it."""
    return bool(codes.max() < FEW_VALUES and censored.any() and not np.isin(codes[censored], codes[~censored]).any())


def _in_time(job: CheckJob) -> tuple[Ints, dict[int, tuple[Ints, Ints]]]:
    table = job.model.table
    assert table.time is not None
    keys = np.column_stack([table.series_codes[job.rows], table.numbers(table.time)[job.rows]])
    distinct, points = np.unique(keys, axis=0, return_inverse=True)
    series, pairs = distinct[:, 0], {}
    longest = int(np.bincount(series.astype(np.int64)).max())
    last_lag = min(MOST_LAGS, max(1, longest // POINTS_A_LAG))
    for lag in range(1, last_lag + 1):
        if len(earlier := np.flatnonzero(series[lag:] == series[:-lag])) >= LEAST_ROWS:
            pairs[lag] = (earlier, earlier + lag)
    return points.ravel(), pairs


def residual_verdicts(job: CheckJob, fit: Posterior) -> dict[str, Verdict]:
    """For each response that has a CDF."""
    rows, covariates = job.rows, Covariates.of(job)
    picks = evenly_spaced(fit.size, draws_within(RESIDUAL_CELLS, len(rows), LEAST_DRAWS, MOST_DRAWS))

    def work(item: tuple[int, Ints]) -> dict[str, Found]:
        part, rng = fit.select(item[1]), job.rng("residuals", item[0])
        means = part.offers.means.expectation(rows) if part.offers.means else {}
        pits = {
            name: tests.randomised_pit(*cdf, rng.random(cdf[0].shape))
            for name, cdf in CDFS.of(part).log_cdf(rows).items()
        }
        return {
            name: _measure(tests.quantile_residuals(pit), means.get(name), covariates) for name, pit in pits.items()
        }

    done = job.context.map(work, list(enumerate(draw_blocks(picks, len(rows), TASK_CELLS // 4))))
    verdicts = {}
    for response in done[0]:
        farthest = np.bincount(np.concatenate([each[response]["row", ""][0] for each in done]).astype(np.int64))
        tested = _typicals([each[response] for each in done])
        for name, verdict in _verdicts(job, response, tested, covariates, int(rows[farthest.argmax()])):
            verdicts[titled(name, response, job.model)] = verdict
    return verdicts


def simulated_mean_verdicts(job: CheckJob, fit: Posterior, responses: Sequence[str]) -> dict[str, Verdict]:
    """The test of the mean alone, for responses that have no CDF.

    A row's rank among replicates from one draw is as uniform as its CDF there. Further replicates give the mean.
    """
    rows, covariates = job.rows, Covariates.of(job)
    if not responses or len(rows) < LEAST_ROWS:
        return {}
    observed = job.model.observed(rows)
    if job.model.discrete and not fit.offers.cdfs:  # its code may read the failures, which are an outcome
        covariates = _without_counts(covariates)

    def work(draw: int) -> dict[str, Found]:
        rng, found = job.rng("ranks", draw), {}
        replicates = SIMULATION.of(fit.select(np.full(2 * RANKED_AMONG, draw))).simulate(rows, rng, feedback=False)
        for name in responses:
            rivals, others = np.hsplit(replicates[name], 2)
            z = tests.quantile_residuals(tests.rank_pit(observed[name], rivals, rng.random(len(rows))))
            found[name] = _shapes(z[:, None], tests.centred_ranks(others.mean(axis=1, keepdims=True)), covariates)
        return found

    done = job.context.map(work, evenly_spaced(fit.size, LEAST_DRAWS).tolist())
    verdicts = {}
    for name in responses:
        if tried := _typicals([each[name] for each in done]):
            verdicts[titled("residual_mean", name, job.model)] = _mean(name, tried)
    return verdicts


def _without_counts(covariates: Covariates) -> Covariates:
    numbers = {name: x for name, x in covariates.numbers.items() if (x < 0).any() or (x % 1).any()}
    return replace(covariates, numbers=numbers, trends={name: covariates.trends[name] for name in numbers})


def _shapes(z: Floats, mean_ranks: Floats | None, covariates: Covariates) -> Found:
    """The tests of whether the residuals' mean follows anything."""
    fitted = {} if mean_ranks is None else {MEAN: mean_ranks}
    found: Found = {("bend", name): tests.curve(z, x, BEND) for name, x in {**covariates.numbers, **fitted}.items()}
    if (degree := min(WIGGLE, len(z) // ROWS_A_DEGREE)) > BEND:
        found |= {("wiggle", name): tests.curve(z, x, degree) for name, x in {**covariates.trends, **fitted}.items()}
    centred = z - z.mean(axis=0)
    for name, x in covariates.numbers.items():
        if name != covariates.time:  # there, neighbours are the test of autocorrelation
            found["neighbours", name] = tests.neighbours(centred, x[:, 0])
    for first, second in combinations(list(covariates.trends)[:MOST_CROSSED], 2):
        found["product", f"{first} and {second}"] = tests.curve(
            z, covariates.trends[first] * covariates.trends[second], 1
        )
    return found | {("levels", name): tests.between_groups(centred, codes) for name, codes in covariates.groups.items()}


def _measure(z: Floats, mean: Floats | None, covariates: Covariates) -> Found:
    found: Found = {("spread", ""): tests.spread(z), ("tails", ""): tests.largest(z)}
    found["row", ""] = (np.abs(z).argmax(axis=0).astype(np.float64), np.zeros(z.shape[1]))
    if len(z) >= LEAST_ROWS:
        sizes, mean_ranks = tests.sizes(z), None if mean is None else tests.centred_ranks(mean)
        trends = ({} if mean_ranks is None else {MEAN: mean_ranks}) | {**covariates.trends}
        found |= _shapes(z, mean_ranks, covariates)
        found |= {("trend", name): tests.correlation(sizes, ranks, len(z) - 2) for name, ranks in trends.items()}
        found |= {("group", name): tests.between_groups(sizes, codes) for name, codes in covariates.groups.items()}
    if covariates.points is not None:
        z = tests.group_sums(z, covariates.points)
        for lag, pair in covariates.pairs.items():
            one, other = pair
            found["lag", lag] = tests.correlation(z[one], z[other], len(one) - 1)
    return found


def _typicals(parts: Sequence[Found]) -> dict[Key, Typical]:
    """Over the blocks of draws, without what could not be tested."""
    found = {key: _typical(np.hstack([part[key] for part in parts])) for key in parts[0]}
    return {key: typical for key, typical in found.items() if typical}


def _typical(pair: Floats) -> Typical | None:
    values, chances = pair[:, ~np.isnan(pair).any(axis=0)]
    return Typical(float(np.median(values)), float(chances.mean()), float(np.median(chances))) if len(values) else None


def _verdicts(
    job: CheckJob, response: str, found: Mapping[Key, Typical], covariates: Covariates, farthest: int
) -> Iterator[tuple[str, Verdict]]:
    lags = {int(key[1]): each for key, each in found.items() if key[0] == "lag"}
    if shapes := {key: each for key, each in found.items() if key[0] in (*SMOOTH, *FINE)}:
        persistent = 1 in lags and lags[1].chance < PLAIN_FAULT
        yield "residual_mean", replace(_mean(response, shapes), advice=MEAN_OR_MEMORY if persistent else "")
    if spread := found.get(("spread", "")):
        fault = f"The residuals of {response} are {spread.observed:.2f} times as spread out as the model expects."
        yield "residual_spread", Verdict("spread", spread.either_side(), fault, spread.figures())
    if tails := found.get(("tails", "")):
        row = job.model.table.describe([farthest])[0]
        more = " or more" if tails.observed >= tests.LARGEST else ""
        fault = f"A residual of {response} is {tails.observed:.1f} SDs{more} from 0, at {row}."
        yield "largest_residual", Verdict("tails", tails.chance, fault, tails.figures())
    if tried := {key: each for key, each in found.items() if key[0] in ("trend", "group")}:
        yield "unequal_variance", _variance(response, tried)
    if lags:
        yield "autocorrelation", _autocorrelation(response, lags, covariates)


def _mean(response: str, tried: Mapping[Key, Typical]) -> Verdict:
    chances: dict[Key, float] = {}
    for kinds, part in ((SMOOTH, 1 - FINE_PART), (FINE, FINE_PART)):
        keys = [key for key in tried if key[0] in kinds]
        chances |= {key: tried[key].chance * len(keys) / part for key in keys}
    columns = [key for key in chances if key[1] != MEAN and chances[key] < PLAIN_FAULT]
    worst = min(columns or chances, key=lambda key: (chances[key], -tried[key].observed))
    kind, against = worst
    wordings = {"levels": "differ between the levels of", "product": "follow the product of"}
    how = wordings.get(kind, "follow a pattern along")
    fault = f"The model misses the mean of {response}: the residuals {how} {against}."
    return Verdict("mean", min(chances.values()), fault, tried[worst].figures() | {"against": against})


def _variance(response: str, tried: Mapping[Key, Typical]) -> Verdict:
    chances = {key: each.either_side() if key[0] == "trend" else each.chance for key, each in tried.items()}
    chances = _allowing(chances, tried, ("trend", MEAN))
    worst = min(chances, key=lambda key: chances[key])
    kind, against = worst
    if kind == "group":
        how = "differs between the levels of"
    else:
        how = "grows with" if tried[worst].observed > 0 else "falls with"
    fault = f"The error of {response} {how} {against}."
    return Verdict("variance", chances[worst], fault, tried[worst].figures() | {"against": against})


def _autocorrelation(response: str, lags: Mapping[int, Typical], covariates: Covariates) -> Verdict:
    """It speaks of lag 1, unless another stands out."""
    chances = _allowing({lag: each.either_side() for lag, each in lags.items()}, lags, 1)
    worst = min(chances, key=lambda lag: max(chances[lag], 1e-12) if chances[lag] < 0.05 else 1)
    figures = lags[worst].figures() | {
        "lag": worst,
        "lags": list(lags),
        "acf": [each.observed for each in lags.values()],
    }
    figures["limit"] = [2 / len(covariates.pairs[lag][0]) ** 0.5 for lag in lags]
    fault = f"The residuals of {response} have an autocorrelation of {lags[worst].observed:.2f} at lag {worst}."
    return Verdict("autocorrelation", chances[worst], fault, figures)


def _allowing[K](chances: Mapping[K, float], found: Mapping[K, Typical], usual: K) -> dict[K, float]:
    """Bonferroni's allowance for all that were tried, with most of the level kept for a positive `usual`."""
    if usual not in chances:
        return {key: chance * len(chances) for key, chance in chances.items()}
    allowed = {key: chance * len(chances) / (1 - USUAL) for key, chance in chances.items()}
    return allowed | {usual: min(allowed[usual], found[usual].chance / USUAL)}
