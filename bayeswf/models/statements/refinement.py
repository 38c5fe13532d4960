"""Whether a Gaussian process had knots enough, judged from its fit, and how many to take if not.

The measure is the variance of the interpolation's error at each level, times the information that the rows have about
that level, summed. Half of it bounds the divergence from the exact posterior (Titsias 2009).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.records import record
from bayeswf.models.statements.fields.knots import Kriging, farthest_first
from bayeswf.models.statements.fields.process import ALL_KNOTS, SCALE_QUANTILES, Process
from bayeswf.models.statements.values import Values
from bayeswf.models.statements.vector import Vector
from bayeswf.models.statements.whitening.evidence import bends

HARMLESS = 1.0  # the error then weighs in all the rows together as much as the noise does in one
AIM = 0.3  # for the new knots, since the next fit's scales will differ
SHARE = 0.9  # of the draws, in which the measure must be under that
GROWTH = 1.3  # between the counts that are tried
MOST_KNOTS = 400  # each draw costs the cube of their number
JUDGED_DRAWS = 20
ALIKE = 4  # standard errors, by which the residuals of neighbours may agree before finer structure is suspected
SEARCH_KNOTS = 200  # with which it is then looked for
PRIOR_DRAWS = 1000


@record
class Refinement:
    """`learnt` is as `Process` reads it, or None if no more knots can be had. `fault` is empty for a mere suspicion."""

    fault: str
    learnt: Sequence[float] | None


def refinement(process: Process, vector: Vector, posterior: Values) -> Refinement | None:
    """None if the knots serve."""
    if not len(process.between_knots):
        return None
    sample = posterior.select(evenly_spaced(posterior.size, JUDGED_DRAWS))
    slopes, information = _by_level(process, vector, sample)
    scales, variances = process.length_scales(sample), process.sds(sample) ** 2

    def measure(kriging: Kriging, weights: Floats, levels: np.ndarray) -> float:
        errors = [replace(kriging, scales=[scale]).errors(process.points[levels], weights) for scale in scales]
        return float(np.quantile(variances * (np.array(errors) @ information[levels]), SHARE))

    count, trained = len(process.sites), process.levels_of(process.trained)
    if (found := measure(process.kriging, process.interpolation, process.between_knots)) <= HARMLESS:
        return _suspicion(process, posterior, slopes)
    fault = f"{count} knots are too few for the length scale of {process.name}"
    if count >= MOST_KNOTS:
        return Refinement(fault, None)
    made_for = np.quantile(process.length_scales(posterior), SCALE_QUANTILES).tolist()
    while found > AIM and count < MOST_KNOTS and ALL_KNOTS * count < len(trained):
        count = min(round(GROWTH * count), MOST_KNOTS)
        knots = trained[farthest_first(process.points[trained], count)[0]]
        kriging, between = Kriging(process.kernel, made_for, process.points[knots]), np.setdiff1d(trained, knots)
        found = measure(kriging, kriging.weights(process.points[between]), between)
    return Refinement(fault, [float(count), *made_for])


def _by_level(process: Process, vector: Vector, sample: Values) -> tuple[Floats, Floats]:
    """The slope of the log-likelihood by each level, and the information about it.

    A level that the likelihood reads only through other parameters is taken to be known as well as its draws show.
    """
    count, design = len(process.points), process.design
    slopes, information = np.zeros(count), np.zeros(count)
    for predictor in vector.predictors:
        slope, curvature = map(np.nan_to_num, bends(sample, predictor))
        for leaf, loading in zip(predictor.leaves, sample.compute(predictor.slopes, sample.rows), strict=True):
            if leaf.tag[0] == process.name:
                levels = process.levels_of(design.gather(sample.rows, leaf.tag[1]))
                slopes += np.bincount(levels, (loading * slope).mean(axis=1), count)
                information += np.bincount(levels, np.maximum((loading**2 * curvature).mean(axis=1), 0), count)
    if not information.any():
        spread = sample.value(process.name, process.trained).var(axis=1)
        information[process.levels_of(process.trained)] = len(process.sites) / len(process.trained) / spread
    return slopes, information


def _suspicion(process: Process, posterior: Values, slopes: Floats) -> Refinement | None:
    """A fit cannot find waves that are shorter than its knots can draw, and takes them for noise.

    They show as neighbours whose residuals agree. If the prior allows such a length scale, more knots are tried once.
    """
    from scipy.spatial import KDTree

    if len(process.sites) >= SEARCH_KNOTS:
        return None
    trained = process.levels_of(process.trained)
    points, own = process.points[trained], np.arange(len(trained))
    pairs = np.unique(np.sort([own, KDTree(points).query(points, 2)[1][:, 1]], axis=0), axis=1)
    products = slopes[trained][pairs].prod(axis=0)
    if products.sum() <= ALIKE * np.sqrt(np.sum(products**2)):
        return None
    prior = posterior.model.offers.prior_draws
    assert prior
    drawn = prior.prior(posterior.rows, PRIOR_DRAWS, np.random.default_rng(0), encoding=posterior.encoding)
    assert isinstance(drawn, Values)
    if process.length_scales(drawn).min() > process.spacing:
        return None
    return Refinement("", [float(SEARCH_KNOTS)])
