"""Scoring a unit by moment matching, in the cheapest of its neighbourhoods that gives a score to be trusted."""

import threading
from dataclasses import field, replace

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.protocols.capabilities import Neighbourhood
from bayeswf.core.protocols.needs import DENSITY
from bayeswf.core.records import record
from bayeswf.evaluate.validation.job import Job
from bayeswf.evaluate.validation.scoring import joint_log_lik, unit_errors
from bayeswf.evaluate.validation.units import Outcomes, Repair
from bayeswf.stats import elpd, psis
from bayeswf.stats.moment_match import AIM, match

MATCHED_ERROR = 0.1  # a matched score with a larger Monte Carlo error is left to a refit
TRUSTED_ERROR = 0.025
"""A matched score with a larger error, and weights too heavy-tailed to have a variance, is refitted if refits are to
spare. Against a closed form, such scores were up to ten of their errors too high."""


def is_rough(matched: Outcomes) -> Bools:
    return (matched.mcse > TRUSTED_ERROR) & (matched.k > AIM)


@record
class _Everywhere:
    """The neighbourhood that any density has: all its coordinates, with the unit's own effects integrated out."""

    job: Job
    rows: Ints

    @property
    def coordinates(self) -> Ints:
        return np.arange(len(DENSITY.of(self.job.posterior).position))

    def terms(self, position: Floats, draws: Ints) -> tuple[Floats, Floats]:
        density = DENSITY.of(self.job.posterior)
        return density.log_density(position), joint_log_lik(self.job, density.at(position), self.rows)[0]


@record
class Matcher:
    """Units that move the same coordinates share the density at the draws as they stand."""

    job: Job
    _heights: dict[tuple[type, bytes], Floats] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def rescore(self, outcomes: Outcomes, unit: int) -> Outcomes | None:
        """The first score that is not rough, or else the least rough."""
        found = []
        for near in self._neighbourhoods(self.job.units.members[unit]):
            if (matched := self._within(near, outcomes, unit)) is not None:
                if not is_rough(matched)[0]:
                    return matched
                found.append(matched)
        return min(found, key=lambda each: each.k[0], default=None)

    def _neighbourhoods(self, rows: Ints) -> list[Neighbourhood]:
        offers, everywhere = self.job.posterior.offers, _Everywhere(self.job, rows)
        if not offers.neighbourhoods or (offers.effects and offers.effects.effects(rows)):
            return [everywhere]
        found = list(offers.neighbourhoods.neighbourhoods(rows))
        return found if found and len(found[-1].coordinates) == len(everywhere.coordinates) else [*found, everywhere]

    def _heights_in(self, near: Neighbourhood, position: Floats) -> Floats:
        key = type(near), near.coordinates.tobytes()
        with self._lock:
            if key not in self._heights:
                self._heights[key] = near.terms(position, np.arange(position.shape[1]))[0]
            return self._heights[key]

    def _within(self, near: Neighbourhood, outcomes: Outcomes, unit: int) -> Outcomes | None:
        job, posterior, density = self.job, self.job.posterior, DENSITY.of(self.job.posterior)
        position = density.position[near.coordinates]
        log_lik = joint_log_lik(job, posterior, job.units.members[unit])[0]
        if (proposal := match(position, self._heights_in(near, position), log_lik, near.terms)) is None:
            return None
        if np.isneginf(proposal.log_lik).any():  # the moved draws met a wall, past which their weights are unknown
            return None
        estimates, weights = elpd.weighted(proposal.log_lik[None], proposal.log_ratios[None], posterior.health.chains)
        if not (estimates.k[0] <= psis.threshold(posterior.size) and estimates.mcse[0] <= MATCHED_ERROR):
            return None
        note, moved = replace(outcomes.notes[unit], repair=Repair.MOMENT_MATCHING), density.position.copy()
        moved[near.coordinates] = proposal.position
        return Outcomes.of(estimates, note, unit_errors(job, density.at(moved), unit, weights, note))
