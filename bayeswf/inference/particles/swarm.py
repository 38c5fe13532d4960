"""A population of points that is tempered to a density (Del Moral, Doucet and Jasra 2006), with Metropolis moves.

The path is `reference^(1 - heat) * density^heat`. The reference is a Student t over the prior's range. It is proper and
can be drawn from whatever the prior is, so no model has to tell its prior from its likelihood.
"""

import threading
from dataclasses import dataclass

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.protocols.fit import FitError
from bayeswf.inference.density import Density
from bayeswf.inference.particles.margins import Margins
from bayeswf.inference.particles.mixture import DEEPEST, PLAIN_GAIN, Mixture, Part
from bayeswf.inference.threads import Stopped

SCATTERED = 96  # the points of the prior that place the reference
KEPT_SHARE = 0.5  # the effective share of the particles that a rise in heat leaves
SURELY_GENTLE = 0.5  # log weights that span no more than this leave nine tenths of the particles
RISE_PRECISION = 0.1  # in the log of a rise in heat
MOST_STAGES = 300  # each narrows a coordinate by a factor of about 3, or many coordinates by less
RENEWED = 0.7  # a stage's moves end when this share of the particles has jumped
QUICK_MOVES = 3  # if so many do not suffice under a quickly fitted mixture, a closer one is fitted
AMPLE = 0.5  # where this share of the jumps is accepted, a random step would add little for its cost
BEST_ACCEPTANCE = 0.25  # of a random walk; near the optimum of Roberts, Gelman and Gilks (1997)
WALK_SCALE = 2.38  # over the root of the dimension, from the same paper
WIDTHS = (1, 1, 1, 0.3, 3, 0.1, 10, 0.01, 100, 0.001)  # of the reference, tried in turn for points of positive density


@dataclass(eq=False)
class Swarm:
    """`position` is coordinates by particles, and `logp` the density's log at each. Relatives stay side by side."""

    entry: Entry
    rng: np.random.Generator
    stop: threading.Event
    position: Floats
    logp: Floats
    stride: float = 1.0  # of the random walk, against what suits a normal density
    stages: int = 0

    def evaluate(self, position: Floats) -> Floats:
        if self.stop.is_set():
            raise Stopped
        return self.entry.evaluate(position, gradients=False)[0]

    def keep(self, chosen: Ints) -> None:
        self.position, self.logp = self.position.take(chosen, axis=1), self.logp[chosen]

    @np.errstate(all="ignore")
    def move(self, shape: Mixture, reference: Part | None = None, heat: float = 1.0) -> Bools:
        """A jump to an independent draw from `shape`, and if few land, a random step. Tells which particles jumped."""
        size, count = self.position.shape

        def try_moving(proposed: Floats, log_odds: Floats | float) -> Bools:
            logp = self.evaluate(proposed)
            log_odds = log_odds + heat * (logp - self.logp)
            if reference:
                log_odds += (1 - heat) * (reference.log_density(proposed) - reference.log_density(self.position))
            accepted = -self.rng.standard_exponential(count) < log_odds
            self.position = np.where(accepted, proposed, self.position)
            self.logp = np.where(accepted, logp, self.logp)
            return accepted

        drawn = shape.draw(self.rng, count)
        jumped = try_moving(drawn, shape.log_density(self.position) - shape.log_density(drawn))
        if np.count_nonzero(jumped) > AMPLE * count:
            return jumped
        lengths = self.stride * WALK_SCALE / np.sqrt(size) * 2 ** self.rng.uniform(-1.5, 1, count)
        walked = try_moving(self.position + lengths * shape.steps(self.rng, count), 0.0)
        self.stride *= float(np.exp(walked.mean() - BEST_ACCEPTANCE))
        return jumped

    @np.errstate(all="ignore")
    def sweep(self, margins: Margins) -> None:
        """A jump of each coordinate in turn, to an independent draw from its histogram."""
        count = len(self.logp)
        for axis, held in enumerate(self.position):
            proposed = self.position.copy()
            proposed[axis] = margins.draw_along(axis, self.rng, count)
            logp = self.evaluate(proposed)
            back, forth = (margins.log_density_along(axis, values) for values in (held, proposed[axis]))
            log_odds = np.where(np.isfinite(back), logp - self.logp + back - forth, -np.inf)
            accepted = -self.rng.standard_exponential(count) < log_odds
            self.position = np.where(accepted, proposed, self.position)
            self.logp = np.where(accepted, logp, self.logp)


def reference_for(density: Density, rng: np.random.Generator) -> Part:
    low, middle, high = np.nanquantile(density.scatter(rng, SCATTERED), [0.1, 0.5, 0.9], axis=1)
    scale = np.maximum(high - middle, middle - low)
    return Part(np.nan_to_num(middle), np.diag(np.where(np.isfinite(scale) & (scale > 0), scale, 1)))


@np.errstate(all="ignore")
def temper(density: Density, reference: Part, count: int, rng: np.random.Generator, stop: threading.Event) -> Swarm:
    """So many particles that are roughly draws from the density."""
    swarm, heat = Swarm(density.entry(), rng, stop, np.empty((density.size, 0)), np.empty(0)), 0.0
    _populate(swarm, reference, count)
    is_round = True  # so far, one part has covered the cloud, so no cut is looked for
    while heat < 1:
        if swarm.stages == MOST_STAGES:
            raise FitError(f"tempering did not reach the posterior in {MOST_STAGES} stages; try sampling.method: nuts")
        log_ratios = swarm.logp - reference.log_density(swarm.position)
        log_ratios -= log_ratios.max()
        rise = _rise(log_ratios, 1 - heat)
        heat = 1.0 if rise == 1 - heat else heat + rise
        swarm.keep(resampled(np.exp(rise * log_ratios), count, rng))
        swarm.stages += 1
        shape = Mixture.fitted(swarm.position, PLAIN_GAIN, 0 if is_round else DEEPEST)
        jumped = np.zeros(count, dtype=bool)
        for move in range(4 + density.size):
            if move == QUICK_MOVES:
                shape = Mixture.fitted(swarm.position)
            jumped |= swarm.move(shape, reference, heat)
            is_round &= bool(np.count_nonzero(jumped) > AMPLE * count)
            if np.count_nonzero(jumped) > RENEWED * count:
                break
    return swarm


def resampled(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling, which keeps the order."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(count) + rng.random()) / count * edges[-1])


def _populate(swarm: Swarm, reference: Part, count: int) -> None:
    """Draws of the reference where the density is positive. If those are rare, other widths help to find them."""
    for width in np.repeat(WIDTHS, 5):
        drawn = Mixture.even([reference.widened(width)]).draw(swarm.rng, count)
        logp = swarm.evaluate(drawn)
        possible = np.isfinite(logp)
        swarm.position = np.hstack([swarm.position, drawn[:, possible]])
        swarm.logp = np.append(swarm.logp, logp[possible])
        if len(swarm.logp) >= KEPT_SHARE * count:
            return
    if len(swarm.logp) <= 2 * len(swarm.position):
        raise FitError("the density is zero or undefined at nearly every starting point that was tried")


def _rise(log_ratios: Floats, most: float) -> float:
    """The rise in heat that leaves `KEPT_SHARE` of the particles, by bisection of its log."""

    def is_gentle(rise: float) -> bool:
        weights = np.exp(rise * log_ratios)
        return bool(weights.sum() ** 2 >= KEPT_SHARE * len(weights) * (weights @ weights))

    if is_gentle(most):
        return most
    low, high = np.log(SURELY_GENTLE / min(-log_ratios.min(), np.finfo(float).max)), np.log(most)
    while high - low > RISE_PRECISION:
        middle = (low + high) / 2
        low, high = (middle, high) if is_gentle(np.exp(middle)) else (low, middle)
    return float(np.exp(low))
