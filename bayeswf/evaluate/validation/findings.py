"""What to tell the user about a model's scores: one finding for each cause, with the next step."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import listing
from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.evaluate.parameters import top_level_names
from bayeswf.evaluate.validation.units import Fault, Outcomes, Units
from bayeswf.stats.metrics import is_steady

SHOWN = 3  # units or levels named in one message
BORDERLINE_K = 0.5  # above this Pareto k the raw weights have no finite variance
MANY_BORDERLINE = 40  # the slight biases of so many such units can add up to more than the total's error
OUTLIERS = "Check those rows for errors in the data, or try a family with heavier tails, such as student_t."

WORDING = {
    Fault.PARETO_K: (
        "the Pareto k is too high to trust the score of {units}",
        f"Use loo with repair on and a larger max_refits, or kfold. {OUTLIERS}",
    ),
    Fault.WALL: (
        "a parameter is bounded by {units}. The fit to all rows never passes that bound, so the score is too high",
        "Use loo with repair on and a large enough max_refits, or kfold: they fit again without such rows.",
    ),
    Fault.FIXED_BOUND: (
        "a prior's bound is taken from {units}, and stays when that is held out, so the score is too high",
        "Write the bound in a statement, as in lower=max(y), so that each refit learns it from its own rows.",
    ),
    Fault.WAIC_P: (
        "the log-likelihood varies too much (p over 0.4) to trust the score of {units}",
        "Use loo, which checks and repairs such rows.",
    ),
    Fault.NOISY: (
        "a few draws carry the whole score of {units}, so the true score may be much higher",
        f"{OUTLIERS} More draws help in mild cases.",
    ),
    Fault.INEXACT_INTEGRAL: (
        "the effects could not be integrated out accurately for {units}",
        "Give those effects a tighter prior, or hold out smaller groups.",
    ),
    Fault.NO_PREDICTION: (
        "there is no proper prediction for {units}",
        "Give those effects a prior that stays where the model is defined, as with lower=0 or a lognormal.",
    ),
    Fault.NOT_FINITE: (
        "the score is not finite for {units}, so the model is not ranked",
        "The model is undefined there, or calls the data impossible. Check that scales stay positive and "
        "probabilities stay between 0 and 1 on rows that it was not fitted to.",
    ),
    Fault.REFIT_FAILED: (
        "the model could not be fitted without {units}, so it is not ranked",
        "Hold out fewer rows at a time, or give the model priors that keep it defined on less data.",
    ),
    Fault.REFIT_UNHEALTHY: (
        "the sampler had trouble in the refits that score {units}",
        "Raise sampling.draws or sampling.{caution}, or give tighter priors: a refit has less data to go on.",
    ),
}


def fault_findings(name: str, method: str, units: Units, outcomes: Outcomes) -> Iterator[Finding]:
    faulty = np.flatnonzero(outcomes.faulty)
    for fault, (what, advice) in WORDING.items():
        struck = faulty[[outcomes.notes[unit].fault is fault for unit in faulty]]
        if len(struck):
            struck = struck[np.lexsort((outcomes.elpd[struck], -outcomes.k[struck]))]
            detail = outcomes.notes[struck[0]].detail.rstrip(".")
            said = what.format(units=_named(units, struck))
            message = f"Under {method}, {said}: {detail}." if detail else f"Under {method}, {said}."
            scored = np.isfinite(outcomes.elpd[struck]).all()
            advice = advice.format(caution=outcomes.notes[struck[0]].caution)
            yield Finding(
                code=fault.value, severity="warning" if scored else "error", model=name, message=message, advice=advice
            )


def _named(units: Units, chosen: Ints) -> str:
    """Such as "2 of 30 rows [line 4 in fold 1; line 9 in fold 3]"."""
    names = units.describe(chosen[:SHOWN])
    if units.split:
        names = [f"{name} in fold {units.split[unit]}" for name, unit in zip(names, chosen, strict=False)]
    more = f"; and {len(chosen) - SHOWN} more" if len(chosen) > SHOWN else ""
    return f"{len(chosen)} of {len(units)} {units.kind}s [{'; '.join(names)}{more}]"


def optimism_findings(name: str, method: str, units: Units, outcomes: Outcomes) -> Iterator[Finding]:
    """Leaving a unit out by weights flatters it a little even under the threshold. Over many units that adds up."""
    if units.kind != "origin" and (count := np.count_nonzero(outcomes.k > BORDERLINE_K)) >= MANY_BORDERLINE:
        yield Finding(
            code="many-borderline-k",
            severity="warning",
            model=name,
            message=f"Under {method}, {count} of {len(units)} {units.kind}s have a Pareto k over {BORDERLINE_K}. Each "
            "tends to score a little too high, and together they may flatter this model by more than its mcse.",
            advice="If it leads by only a few elpd, confirm that with kfold.",
        )


def own_effect_findings(name: str, method: str, own: Mapping[int, tuple[str, ...]]) -> tuple[Finding, ...]:
    """For the methods that score a row given an effect that was fitted to that row alone."""
    if not own:
        return ()
    levels = listing((level for levels in own.values() for level in levels), SHOWN)
    message = f"Some effects are fitted to one row alone ({levels}), and {method} flatters such a model."
    advice = "Use loo with repair, which integrates those effects out."
    return (Finding(code="own-effects", severity="warning", model=name, message=message, advice=advice),)


def metric_findings(model: Model, method: str, metrics: Sequence[str], outcomes: Outcomes) -> Iterator[Finding]:
    of_mean = [metric for metric in metrics if metric not in ("coverage", "crps")]
    if not of_mean or not np.isfinite(outcomes.elpd).all():
        return
    errors, _ = outcomes.row_errors()
    if unsteady := [name for at, name in enumerate(model.responses) if not is_steady(errors[:, at])]:
        yield Finding(
            code="unsteady-metrics",
            severity="warning",
            model=model.name,
            message=f"Under {method}, the predictions of {listing(unsteady)} are so wide or heavy-tailed that their "
            f"mean is mostly Monte Carlo noise, if it exists. Do not rely on {listing(of_mean)}.",
            advice="Judge this model by elpd, crps and coverage, or give it priors with lighter tails.",
        )


def level_findings(model: Model, method: str, outcomes: Outcomes, intended: bool) -> Iterator[Finding]:
    """Name the levels that were scored as never seen. With `intended`, new levels of a population are the point."""
    # Their neighbours bear on these, or what their own row records does.
    informed = tuple(f"{info.name}[" for info in model.parameter_info if info.linked or info.true_values)
    every = dict.fromkeys(level for note in outcomes.notes[outcomes.noted] for level in note.levels)
    levels = [level for level in every if not level.startswith(informed)]
    unpooled = tuple(f"{name}[" for name in top_level_names(model))
    if alone := [level for level in levels if level.startswith(unpooled)]:
        yield Finding(
            code="scored-from-prior",
            severity="warning",
            model=model.name,
            message=f"Under {method}, no training row bears on {listing(alone)}. Each is scored from its prior alone, "
            "so the score depends on how wide that prior is.",
            advice="Pool the levels, as in (1 | group), so that the others inform a new one, or merge rare levels.",
        )
    if not intended and (pooled := [level for level in levels if not level.startswith(unpooled)]):
        yield Finding(
            code="new-level",
            severity="note" if method == "loo" else "warning",
            model=model.name,
            message=f"Under {method}, no training row bears on {listing(pooled)}. Each is scored as a new level, from "
            "the prior that the other levels inform.",
            advice="Nothing is wrong if you will predict new levels too. To score only those, use lgo.",
        )
