"""Can this design tell the candidates apart? Each is taken as true in turn, and all are ranked on its fake data."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Literal

import numpy as np
from pydantic import Field

from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.protocols.model import Draws, Posterior
from bayeswf.core.protocols.needs import FAKE_RESPONSES, REFITS
from bayeswf.core.protocols.study import Study
from bayeswf.core.records import record
from bayeswf.core.results import Finding, Validation
from bayeswf.evaluate import validation
from bayeswf.evaluate.checks.job import LEVEL, CheckJob, Outcome, Request
from bayeswf.evaluate.checks.trials import TRIAL_NEEDS, Fate, Trials, fake_responses, posterior_truths
from bayeswf.evaluate.outcome import verdict_method
from bayeswf.evaluate.ranking import notable_lead, total
from bayeswf.evaluate.validation.loo import Loo
from bayeswf.stats.uniformity import binomial_tails
from bayeswf.workflow.fields import whole
from bayeswf.workflow.spec import CheckSpec, Method, Workflow

NEEDS = (*TRIAL_NEEDS, REFITS)
ACROSS = True

POWER = 0.7  # a design tells two models apart if one of them, when true, is clearly ahead this often
MISLEADS = 0.1  # ...and a true model may be clearly beaten no more often than this


class ModelRecovery(CheckSpec):
    """Can this design tell the candidates apart?"""

    name: Literal["model_recovery"] = "model_recovery"
    repeats: int = whole(1, 1000, "The number of data sets simulated from each model.", 10)
    truth: Literal["prior", "posterior"] = Field(default="prior", description="Where the true values are drawn from.")


@record
class Race:
    """One fake data set. `leads` is the true model's lead over each model: 1 is clear, and -1 is clearly behind."""

    winner: str
    leads: Mapping[str, float]
    unfitted: Sequence[str]


type Races = Mapping[str, Trials[Race]]


def precheck(requests: Sequence[Request], workflow: Workflow) -> None:
    if len(workflow.models) < 2:
        raise InputError(
            "model_recovery needs two models or more.", requests[0].place(), "Add a rival, or use fake_data."
        )
    if len(requests[0].rows) < 2:
        cause = "model_recovery ranks the models on held-out rows, and there is only one row."
        raise InputError(cause, requests[0].place(), "Give more rows, or remove the check.")


def evaluate(jobs: Sequence[CheckJob], study: Study, fits: Mapping[str, Posterior]) -> Outcome:
    """Every model is simulated from, and the pairs that hold a model which names the check are judged."""
    lead = max(jobs, key=lambda job: job.request.spec.required)
    asked = {job.model.name: job for job in jobs}
    if len(study.models) < 2:
        note = lead.note("check-not-run", "model_recovery was left out, as only one model was run.", "Run them all.")
        return Outcome(check=lead.outcome("Not run: there is no rival.", []).check, findings=(note,))
    name = verdict_method(method.name for method in lead.request.workflow.validation)
    method = next((method for method in lead.request.workflow.validation if method.name == name), Loo())
    races, findings = {}, []
    for name, model in study.models.items():
        job = asked.get(name) or CheckJob(replace(lead.request, model=model), fits.get(name), lead.context)
        if job.options(ModelRecovery).truth == "posterior" and job.fit is None:
            return job.unfitted()
        races[name] = _races(job, study, method)
        findings += races[name].findings(job)
    findings = [*_failures(asked, races), *findings]
    wins = [[sum(race.winner == rival for race in trials.results) for rival in races] for trials in races.values()]
    summary = f"By {method.name}, the true model won {np.trace(wins)} of {np.sum(wins)} simulated comparisons."
    return lead.outcome(
        " ".join([summary, *(finding.message for finding in findings if finding.severity != "note")]),
        findings,
        header=("true model", *(f"{rival} won" for rival in races)),
        table=[(name, *row) for name, row in zip(races, wins, strict=True)],
        method=method.name,
        models=list(races),
        wins=wins,
        clear=[[_clear(trials, rival, 1) for rival in races] for trials in races.values()],
        fits={name: trials.counts for name, trials in races.items()},
    )


def _races(job: CheckJob, study: Study, method: Method) -> Trials[Race]:
    spec, rng, rows = job.options(ModelRecovery), job.rng("truths"), np.concatenate([study.rows, study.test_rows])
    from_fit = job.fit if spec.truth == "posterior" else None
    truths = posterior_truths(from_fit, spec.repeats, rng) if from_fit else job.prior(spec.repeats, rng)
    encodings = {name: REFITS.of(model).encode(study.rows) for name, model in study.models.items()}

    def run(number: int) -> tuple[Fate, Race | None]:
        truth: Draws = truths.select(np.array([number]))
        if (values := fake_responses(truth, rows, job.rng("trial", number))) is None:
            return Fate.OVERFLOWED, None
        on_fake_data = {
            name: FAKE_RESPONSES.of(model).with_responses(rows, values) for name, model in study.models.items()
        }
        fake = replace(study, models=on_fake_data)
        fits = {}
        for name, model in fake.models.items():
            with suppress(FitError):  # such as a model of positive values, on data that are not
                fits[name] = job.context.fit(model, study.rows, f"{job.label} {number}", encodings[name])
        if job.model.name not in fits:
            return Fate.FAILED, None
        try:
            ranking = validation.evaluate(method, job.request.workflow, fake, fits, job.context)[0]
        except InputError:  # these data leave a refit nothing to learn its encoding from
            return Fate.FAILED, None
        unfitted = [name for name in fake.models if name not in fits or name not in ranking.models]
        return _race(job.model.name, ranking, unfitted)

    done = job.context.map(run, range(truths.size), job.label)
    return Trials([race for _, race in done if race], [fate for fate, _ in done])


def _race(true: str, ranking: Validation, unfitted: Sequence[str]) -> tuple[Fate, Race | None]:
    """A rival that cannot be fitted or scored has lost."""
    scores = {name: total(entry) / notable_lead(entry) for name, entry in ranking.models.items()}
    scores = {name: score for name, score in scores.items() if math.isfinite(score)}
    if true not in scores:
        return Fate.FAILED, None
    winner = max(scores, key=scores.__getitem__)
    leads = {name: scores[true] - scores.get(name, -math.inf) for name in (*ranking.models, *unfitted)}
    reliable = ranking.models[true].reliable and ranking.models[winner].reliable
    return Fate.SOUND if reliable else Fate.UNRELIABLE, Race(winner, leads, unfitted)


def _clear(trials: Trials[Race], rival: str, sign: int) -> int:
    return sum(sign * race.leads[rival] > 1 for race in trials.results)


def _failures(asked: Mapping[str, CheckJob], races: Races) -> Iterator[Finding]:
    """Of two nested models only the larger can be clearly ahead, so one direction is enough to tell a pair apart."""
    pairs = [pair for pair in combinations(races, 2) if asked.keys() & set(pair)]
    share = LEVEL / 2 / len(pairs)
    for pair in pairs:
        job = next(asked[name] for name in pair if name in asked)
        sides = [pair, pair[::-1]]
        counts = [(_clear(races[true], rival, 1), len(races[true].results)) for true, rival in sides]
        if max(binomial_tails(total, POWER)[0][clear] for clear, total in counts) <= share:
            yield job.failure(
                "models-confused",
                f"This design cannot tell {pair[0]} from {pair[1]}: the true one was clearly ahead in "
                f"{' and '.join(f'{clear} of {total}' for clear, total in counts)} data sets.",
                "Do not read their ranking as evidence. Collect more rows, or rows where their predictions differ.",
            )
        elif all(clear < POWER * total for clear, total in counts):
            message = (
                f"The true one of {pair[0]} and {pair[1]} was clearly ahead in under {POWER:.0%} of the data sets."
            )
            yield job.note("models-close", message, "Raise repeats to learn whether this design can tell them apart.")
        for true, rival in sides:
            beaten, total = _clear(races[true], rival, -1), len(races[true].results)
            if binomial_tails(total, MISLEADS)[1][beaten] <= share / 2:
                message = f"With {true} true, {rival} was clearly ahead in {beaten} of {total} data sets."
                yield job.failure(
                    "wrong-model-wins", message, "Use another validation method, or mend the true model's fits."
                )
    for true, trials in races.items():
        if lost := Counter(name for race in trials.results for name in race.unfitted):
            message = (
                f"Some data from {true} could not be fitted by {listing(f'{name} ({n})' for name, n in lost.items())}."
            )
            yield Finding(code="rival-not-fitted", severity="note", message=f"{message} That counts as a clear loss.")
