"""Leaving a row out of a small group, by integrating the group's effects out given its other rows.

For each draw, p(row | rest of group) is the integral of all the group's terms over the integral without that row's.
What is left moves only the shared parameters, and that little, so importance sampling can leave it out.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bayeswf.core.arrays import Floats, Ints, members, thinned
from bayeswf.core.protocols.model import Draws
from bayeswf.core.protocols.needs import EFFECTS, FRESH_EFFECTS, POINTWISE
from bayeswf.core.records import record
from bayeswf.evaluate.validation.job import Job
from bayeswf.evaluate.validation.scoring import INTEGRAL_ERROR, integrand_of, no_errors, row_errors
from bayeswf.evaluate.validation.units import Note, Outcomes, Repair
from bayeswf.stats import elpd, psis
from bayeswf.stats.integrand import Integrand
from bayeswf.stats.integrate import Integral, integrate, is_quadratic

ROW_P, GROUP_P, LARGE_GROUP_P = 0.1, 0.25, 0.4
"""In simulations of normal groups, reweighting showed no bias in rows with a pointwise p under `ROW_P`, nor in groups
of a size whose mean p is well under `GROUP_P`. It flattered each row of a triple by 0.005, and of a pair by 0.02."""

SMALL_GROUP = 5  # rows; such a group is cheap to integrate, and reweighting flatters it most
LARGEST_GROUP = 100  # rows; in a larger one a row hardly moves the effects, and the integrals are dear
MANY_INFLUENTIAL = 100  # rows; the bias of fewer adds up to little, unless their groups are small
MANY_GROUPS = 30  # a group with a larger share of the rows than one in so many is cheaper to match or refit
BATCH_ROWS = 64  # integrated in one call, which spreads the cost of the call and keeps its arrays small
GROUP_DRAWS = 1000  # enough once the effects are integrated out, since little noise is left in each draw


@record
class Group:
    """The rows that share a level, and those of them that are to be scored."""

    rows: Ints
    wanted: Ints


def integrate_influential(job: Job, outcomes: Outcomes) -> Outcomes:
    """Reweighting flatters such rows even under the Pareto threshold, and over many rows that adds up.

    They are chosen by their p. The noisy k would pick the rows that happened to score low, and leave the others high.
    """
    p = np.zeros(len(job.model.table))
    p[job.units.rows(job.units.all)] = outcomes.lpd - outcomes.elpd
    everyone = _groups(job, job.posterior.rows)
    groups = []
    for same_size in members(np.array([len(group.rows) for group in everyone])):
        alike = [everyone[at] for at in same_size]
        if _are_influential(job, alike, p):
            groups += [replace(group, wanted=group.wanted[p[group.wanted] > ROW_P]) for group in alike]
    groups = [group for group in groups if len(group.wanted)]
    if sum(len(each.wanted) for each in groups) < MANY_INFLUENTIAL:
        groups = [each for each in groups if len(each.rows) <= SMALL_GROUP]
    return _rescored(job, outcomes, groups)


def _are_influential(job: Job, alike: list[Group], p: Floats) -> bool:
    """Where the bias is slight, only small groups and those whose integrals have a closed form are worth the cost."""
    mean, rows = np.concatenate([p[each.wanted] for each in alike]).mean(), alike[0].rows
    if not GROUP_P < mean < LARGE_GROUP_P or len(rows) <= SMALL_GROUP:
        return bool(mean > GROUP_P)
    integrand = _integrand(job.posterior, rows)
    return bool(integrand and is_quadratic(integrand, np.arange(2), job.rng("quadratic")))


def integrate_given_peers(job: Job, outcomes: Outcomes, units: Ints) -> Outcomes:
    """Score these rows again, where their group is so small a share of the data that other repairs cost more."""
    fresh = units[[note.repair is not Repair.GROUP_INTEGRATION for note in outcomes.notes[units]]]
    groups = _groups(job, job.units.rows(fresh))
    return _rescored(job, outcomes, [each for each in groups if MANY_GROUPS * len(each.rows) <= len(job.units)])


def _groups(job: Job, rows: Ints) -> list[Group]:
    """A row's group is its smallest level that has other rows, joined by any others of its levels that are small."""
    if not len(rows) or (integrable := job.posterior.offers.effects) is None:
        return []
    peers: dict[int, frozenset[int]] = {}
    for level in sorted((each for each in integrable.level_rows() if 1 < len(each) <= LARGEST_GROUP), key=len):
        sharing = frozenset(level.tolist())
        for row in sharing:
            if row not in peers:
                peers[row] = sharing
            elif len(level) <= SMALL_GROUP:
                peers[row] |= sharing
    found: dict[frozenset[int], list[int]] = {}
    for row in rows.tolist():
        if row in peers:
            found.setdefault(peers[row], []).append(row)
    return [Group(np.array(sorted(group)), np.array(wanted)) for group, wanted in found.items()]


def _rescored(job: Job, outcomes: Outcomes, groups: list[Group]) -> Outcomes:
    """A row whose integrals fail keeps the score that it had.

    Few draws serve, since little noise is left in each, unless the groups are crossed and so lean on each other.
    """
    if not groups:
        return outcomes
    crossed = np.bincount(np.concatenate([group.rows for group in groups])).max() > 1
    size = job.posterior.size
    draws = job.posterior.select(thinned(np.arange(size), size if crossed else GROUP_DRAWS))
    unit_of = dict(zip(job.units.rows(job.units.all).tolist(), job.units.all.tolist(), strict=True))
    batches = list(_batches(groups))
    done = job.context.map(lambda batch: list(_score(job, draws, batch)), batches, job.progress("group integrals"))
    if not (pairs := [pair for each in done for pair in each]):
        return outcomes
    units = np.array([unit_of[row] for rows, _ in pairs for row in rows.tolist()], dtype=np.int64)
    scored = Outcomes.join([each for _, each in pairs])
    scored.notes[:] = [replace(a, levels=b.levels) for a, b in zip(scored.notes, outcomes.notes[units], strict=True)]
    sound = np.flatnonzero((scored.k <= psis.threshold(draws.size)) & np.isfinite(scored.elpd))
    return outcomes.put(units[sound], [scored.take(sound)])


def _batches(groups: list[Group]) -> Iterator[list[Group]]:
    """Groups with no row in common, to share calls. Those with as many wanted rows go together."""
    batch, rows = list[Group](), set[int]()
    for group in sorted(groups, key=lambda each: len(each.wanted)):
        if batch and (len(rows) + len(group.rows) > BATCH_ROWS or rows.intersection(group.rows.tolist())):
            yield batch
            batch, rows = [], set()
        batch.append(group)
        rows.update(group.rows.tolist())
    yield batch


def _score(job: Job, draws: Draws, groups: list[Group]) -> Iterator[tuple[Ints, Outcomes]]:
    """A batch that cannot be integrated as one, such as groups that share an outer effect, is halved."""
    if (scored := _together(job, draws, groups)) is not None:
        yield scored
    elif len(groups) > 1:
        yield from _score(job, draws, groups[::2])
        yield from _score(job, draws, groups[1::2])


def _together(job: Job, draws: Draws, groups: list[Group]) -> tuple[Ints, Outcomes] | None:
    rows = np.concatenate([group.rows for group in groups])
    owner = np.repeat(np.arange(len(groups)), [len(group.rows) for group in groups])
    if (integrand := _integrand(draws, rows)) is None or (parts := _parts_of(integrand, owner)) is None:
        return None
    without = partial(_integral, integrand, parts, draws.size, job.rng("group integral", int(rows[0])))
    if not (whole := without(rows[:0])).error <= INTEGRAL_ERROR:
        return None
    places, scored = [], []
    for turn in range(max(len(group.wanted) for group in groups)):
        out = np.flatnonzero(np.isin(rows, np.concatenate([group.wanted[turn : turn + 1] for group in groups])))
        if not (rest := without(out)).error <= INTEGRAL_ERROR:
            return None
        log_whole, errors = whole.log_value[owner[out]], no_errors(job, len(out))
        estimates, _ = elpd.leave_out(log_whole - rest.log_value[owner[out]], job.posterior.health.chains)
        if job.metrics:
            both = [draws, FRESH_EFFECTS.of(draws).forget(rows)]
            errors = row_errors(job, both, rows[out], _mixture_weights(both, rows, owner, out, log_whole))
        note = Note(repair=Repair.GROUP_INTEGRATION, error=math.hypot(whole.error, rest.error))
        places.append(out)
        scored.append(Outcomes.of(estimates, note, errors))
    return rows[np.concatenate(places)], Outcomes.join(scored)


def _integrand(draws: Draws, rows: Ints) -> Integrand | None:
    effects = EFFECTS.of(draws).effects(rows)
    return None if effects is None else integrand_of(effects)


def _parts_of(integrand: Integrand, owner: Ints) -> Floats | None:
    """Groups by the integrand's independent parts: 1 where the part is that group's. None if groups share a part."""
    touched, parts = integrand.touches[: len(owner)].max(axis=1), np.zeros((owner[-1] + 1, len(integrand.parts)))
    if len(parts) == 1:
        return parts + 1
    parts[owner, integrand.part_of[touched]] = 1
    return parts if touched.min() >= 0 and (parts.sum(axis=0) == 1).all() else None


def _integral(integrand: Integrand, parts: Floats, size: int, rng: np.random.Generator, out: Ints) -> Integral:
    """Groups by draws: the log integrals without the terms at `out`. The error is infinite if any is not finite."""
    integral = integrate(integrand.without(out), size, rng, apart=True)
    if not np.isfinite(integral.log_value).all():
        return replace(integral, error=math.inf)
    return replace(integral, log_value=parts @ integral.log_value)


@np.errstate(all="ignore")
def _mixture_weights(both: list[Draws], rows: Ints, owner: Ints, out: Ints, log_whole: Floats) -> Floats:
    """Weights under which two sets of draws, laid end to end, stand for the posterior without each of `rows[out]`.

    One set has the group's effects from the posterior and the other from their prior. As a mixture (Hesterberg 1995)
    they cover the effects given the rest of the group, which the posterior's alone do not.
    """
    log_lik = np.hstack([POINTWISE.of(each).log_lik(rows) for each in both])
    others = [(owner == owner[at]) & (np.arange(len(rows)) != at) for at in out]
    rest = np.array([log_lik[each].sum(axis=0) for each in others]) - np.tile(log_whole, 2)
    log_ratios = rest - np.logaddexp(0, rest + log_lik[out])
    return np.exp(psis.smooth(np.where(np.isnan(log_ratios), -np.inf, log_ratios))[0])
