"""Simulating a data set from known parameters and fitting it, with a count of all that goes wrong."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

import numpy as np

from bayeswf.core.arrays import TRIAL_PRIOR_CELLS, Floats, Ints, draws_within
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.protocols.model import Draws, Model, Posterior
from bayeswf.core.protocols.needs import FAKE_RESPONSES, NORMALISED_PRIOR, POINTWISE, PRIOR_DRAWS, SIMULATION
from bayeswf.core.records import record
from bayeswf.core.results import Finding, Health
from bayeswf.evaluate.checks.job import CheckJob
from bayeswf.evaluate.checks.scalars import stacked
from bayeswf.evaluate.parameters import first_point
from bayeswf.stats.learning import PriorScale
from bayeswf.stats.thresholds import ROUGH_RHAT

TRIAL_NEEDS = (PRIOR_DRAWS, NORMALISED_PRIOR, SIMULATION, FAKE_RESPONSES, POINTWISE)

LARGEST_COUNT, LARGEST_VALUE = 1e12, 1e100  # beyond these a log density loses its digits, or overflows
LIGHT_DRAWS, LIGHT_WARMUP = 500, 250  # for each of two chains, which usually gives `LEAST_ESS` with room to spare
LEAST_ESS = 100  # enough for a rank among a hundred draws, or for a 90% interval


class Fate(StrEnum):
    SOUND = "sound"
    UNRELIABLE = "unreliable"
    FAILED = "failed"
    OVERFLOWED = "overflowed"


@record
class Trial:
    """A fit to fake data, and the truth as a single draw of the model on those data."""

    truth: Draws
    fit: Posterior


@record
class Trials[R]:
    """`results` has an entry for each sound or unreliable fit."""

    results: list[R]
    fates: Sequence[Fate]

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(self.fates)
        return {fate.value: counted[fate] for fate in Fate}

    @property
    def enough(self) -> bool:
        return 2 * len(self.results) >= len(self.fates)

    def findings(self, job: CheckJob) -> list[Finding]:
        counts = self.counts
        parts = {
            Fate.OVERFLOWED: "overflowed or were undefined",
            Fate.FAILED: "could not be fitted",
            Fate.UNRELIABLE: "gave unreliable fits, which are counted all the same",
        }
        if not (said := [f"{counts[fate]} {text}" for fate, text in parts.items() if counts[fate]]):
            return []
        message = f"Of {len(self.fates)} data sets simulated for {job.request.spec.name}, {'; '.join(said)}."
        advice = "The priors may allow extreme data: run prior_predictive, and tighten them."
        if not self.enough:
            return [job.failure("simulations-lost", f"{message} Too few are left to judge by.", advice)]
        return [job.note("simulations-lost", message, advice)]


def prior_draws(job: CheckJob) -> tuple[list[str], Floats, PriorScale]:
    """The reported scalars' names, their prior draws, and the scale that these give."""
    count = len(job.prior(1, job.rng("size")).parameters())
    size = draws_within(TRIAL_PRIOR_CELLS, count, least=1000, most=8000)
    values = job.prior(size, job.rng("prior")).parameters()
    draws = stacked(values)
    return list(values), draws, PriorScale.of(draws)


def posterior_truths(fit: Posterior, count: int, rng: np.random.Generator) -> Draws:
    return fit.select(rng.choice(fit.size, count, replace=count > fit.size))


def fake_responses(truth: Draws, rows: Ints, rng: np.random.Generator) -> Mapping[str, Floats] | None:
    """One data set, or None if it overflows."""
    values = {name: drawn[:, 0] for name, drawn in SIMULATION.of(truth).simulate(rows, rng).items()}
    limits = {name: LARGEST_COUNT if name in truth.model.discrete else LARGEST_VALUE for name in values}
    return values if all((np.abs(values[name]) < limits[name]).all() for name in values) else None


def run_trials[R](job: CheckJob, truths: Draws, measure: Callable[[Trial, int], R]) -> Trials[R]:
    """Simulate from each truth, refit under the real data's encoding, and keep only what `measure` gives."""

    def run(number: int) -> tuple[Fate, R | None]:
        truth, rng = truths.select(np.array([number])), job.rng("trial", number)
        if (values := fake_responses(truth, job.rows, rng)) is None:
            return Fate.OVERFLOWED, None
        fake = FAKE_RESPONSES.of(job.model).with_responses(job.rows, values)
        try:
            fit = _fit(job, fake, truth, f"{job.request.spec.name} {number}")
        except FitError:
            return Fate.FAILED, None
        trial = Trial(PRIOR_DRAWS.of(fake).prior(job.rows, 1, rng, first_point(truth), truth.encoding), fit)
        return Fate.SOUND if _adequate(fit.health) else Fate.UNRELIABLE, measure(trial, number)

    done = job.context.map(run, range(truths.size), job.label)
    return Trials([result for _, result in done if result is not None], [fate for fate, _ in done])


def _fit(job: CheckJob, fake: Model, truth: Draws, label: str) -> Posterior:
    """Two short chains; where they do not suffice, the model's own settings with one round of remedies."""
    light = replace(fake.sampling, chains=2, draws=LIGHT_DRAWS, warmup=LIGHT_WARMUP, remedies=0)
    fit = job.context.fit(fake, job.rows, label, truth.encoding, light)
    if _adequate(fit.health):
        return fit
    full = replace(fake.sampling, draws=max(fake.sampling.draws, 2 * LIGHT_DRAWS), remedies=1)
    return job.context.fit(fake, job.rows, label, truth.encoding, full)


def _adequate(health: Health) -> bool:
    """Enough for a rank among a hundred draws, or for a 90% interval."""
    ess, draws = health.min_ess, health.chains * health.draws
    mixed = health.max_rhat <= ROUGH_RHAT and not health.unweighed_modes
    return mixed and ess >= LEAST_ESS and health.marked <= draws / 100
