"""Models ranked by their scores, and whether to trust the ranking. This is the one place that says "clearly better"."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import JsonValue

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.records import record
from bayeswf.core.results import Evidence, Finding, Score, Validation
from bayeswf.core.text import counted
from bayeswf.stats.compare import FEW_UNITS, SMALL_DIFFERENCE, difference, stacking_weights

type Unit = Literal["row", "group", "origin", "data"]

CLEAR_ELPD = SMALL_DIFFERENCE
CLEAR_ERRORS = 2
"""A lead is clear if it is at least this much elpd and this many standard errors (Sivula, Magnusson and Vehtari)."""

LUCK = 0.05
"""The chance, shared among all the candidates, that luck alone may give a clear lead.

The best of many equally good models leads by chance (McLatchie and Vehtari 2024). `benchmarks/selection.py` counts how
often one of them is still called a clear winner, or clearly worse.
"""

CLEAR_LOG_BF = math.log(3)
"""A Bayes factor is clear if it is "worth more than a bare mention" (Kass and Raftery 1995)."""

MONTE_CARLO_ERRORS = 2
"""An estimate is taken to lie within this many Monte Carlo standard errors of its value with endless draws."""

NO_MARGINS: dict[str, object] = {"metric_diffs": {}, "by": {}}  # an earlier ranking's hold against its own best
UNRANKED = NO_MARGINS | dict.fromkeys(("elpd_diff", "se_diff", "p_worse", "weight"), math.nan)


@record
class Standing:
    """The best model, and its rivals in their order: those that it does not clearly beat, and those that it does.

    `by_luck` are those of the close ones that it would clearly beat, had no other candidate been tried.
    """

    best: str
    close: list[str]
    beaten: list[str]
    by_luck: list[str]

    @property
    def candidates(self) -> int:
        return 1 + len(self.close) + len(self.beaten)


def total(entry: Score | Evidence) -> float:
    """The log score by which a model is ranked."""
    return entry.elpd if isinstance(entry, Score) else entry.log_marginal_likelihood


def deficit(entry: Score | Evidence) -> float:
    """How far a model's total is behind the best; not finite if it is not ranked."""
    return -entry.elpd_diff if isinstance(entry, Score) else -entry.log_bf


def notable_lead(entry: Score | Evidence) -> float:
    """The least lead that matters on the scale of this entry, however small its standard error."""
    return CLEAR_ELPD if isinstance(entry, Score) else CLEAR_LOG_BF


def clear_errors(chances: int) -> float:
    """The standard errors of a clear lead, where luck had so many chances to give one: 2 for two, and 3.0 for forty."""
    return max(CLEAR_ERRORS, NormalDist().inv_cdf(1 - LUCK / chances))


def clear_lead(rival: Score | Evidence, chances: int = 2) -> float:
    """The least lead by which the best model is clearly better than this rival. Of two models, either could have led.

    A Bayes factor is not a test, and says the same of two models whatever others there are.
    """
    if isinstance(rival, Score):
        return max(CLEAR_ELPD, clear_errors(chances) * rival.se_diff)
    return CLEAR_LOG_BF


def standing(validation: Validation) -> Standing | None:
    """None if there is no best model, or the ranking is not to be trusted."""
    if validation.best is None or not validation.trusted:
        return None
    return _standing(validation.best, validation.models)


def _standing(best: str, models: Mapping[str, Score | Evidence]) -> Standing:
    rivals = {name: entry for name, entry in models.items() if name != best and math.isfinite(deficit(entry))}
    close = _contenders(rivals)
    beaten = [name for name in rivals if name not in close]
    return Standing(best, close, beaten, [name for name in close if deficit(rivals[name]) >= clear_lead(rivals[name])])


def _contenders(rivals: Mapping[str, Score | Evidence]) -> list[str]:
    """The rivals that the best model does not clearly beat.

    Of m models, any could have led all the others by luck, which is m chances. For one to trail another there are
    m (m - 1). Those that are clearly worse even so drop out and no longer count, as in Holm's procedure (1979).
    """

    def unbeaten(names: list[str], chances: int) -> list[str]:
        return [name for name in names if deficit(rivals[name]) < clear_lead(rivals[name], chances)]

    left = list(rivals)
    while unbeaten(left, count := len(left) + 1):
        fewer = unbeaten(left, count * (count - 1))
        if fewer == left:
            return left
        left = fewer
    return []


def noise_decides(rival: Score | Evidence, mcse: float) -> bool:
    """Whether this error of the rival's deficit spans both winning and losing clearly. Models that tie are no fault."""
    margin = MONTE_CARLO_ERRORS * mcse
    return deficit(rival) - margin < 0 and deficit(rival) + margin > clear_lead(rival)


def forecast_overlap(options: Mapping[str, JsonValue]) -> int:
    """With how many of the following units a unit shares rows, under a method with these options."""
    horizon = options.get("horizon")
    return horizon - 1 if isinstance(horizon, int) else 0


def rank(
    scores: Mapping[str, Score],
    method: str = "loo",
    unit: Unit = "row",
    options: Mapping[str, JsonValue] | None = None,
) -> tuple[Validation, list[Finding]]:
    """Order the models, and fill in their differences from the best and their stacking weights.

    Every score needs `pointwise`, lined up unit by unit. One that is not finite comes last and is not ranked. A
    `horizon` among the `options` makes the standard errors allow for overlapping forecasts. The caller adds the
    units' identities (`rows`, `labels`, `members`, `split`) with `model_copy`.
    """
    ranked = _ranked(scores, forecast_overlap(options or {}))
    unranked = {name: score.model_copy(update=UNRANKED) for name, score in scores.items() if name not in ranked}
    models, best = ranked | unranked, next(iter(ranked), None)
    count = len(_pointwise(next(iter(scores.values())))) if scores else 0
    doubts = list(_doubts(models, best, method)) if best else []
    trusted = best is not None and models[best].reliable and not doubts
    validation = Validation(
        unit=unit, n=count, best=best, trusted=trusted, options=dict(options or {}), models={**models}
    )
    return validation, [*doubts, *_selection_bias(ranked, method), *_caveats(ranked, method, unit, count)]


def _pointwise(score: Score) -> Floats:
    assert score.pointwise is not None
    return np.array(score.pointwise.elpd)


def _ranked(scores: Mapping[str, Score], overlap: int) -> dict[str, Score]:
    names = sorted((name for name in scores if math.isfinite(scores[name].elpd)), key=lambda name: -scores[name].elpd)
    if not names:
        return {}
    pointwise = np.array([_pointwise(scores[name]) for name in names])
    changes = [asdict(difference(values, pointwise[0], overlap)) for values in pointwise]
    changes[0] |= {"se_diff": 0.0, "p_worse": math.nan}
    ranked = {}
    for name, change, weight in zip(names, changes, stacking_weights(pointwise.T).tolist(), strict=True):
        change |= {"elpd_diff": min(change["elpd_diff"], 0.0), "weight": weight}
        had_this_best = math.isclose(scores[name].elpd_diff, change["elpd_diff"])
        ranked[name] = scores[name].model_copy(update=change if had_this_best else change | NO_MARGINS)
    return ranked


def _doubts(models: Mapping[str, Score], best: str, method: str) -> Iterator[Finding]:
    """A finding for each rival that keeps the ranking from being trusted."""
    for name, score in models.items():
        if name == best:
            continue
        mcse = math.hypot(score.mcse, models[best].mcse)
        if not score.reliable and _could_be_best(score, models[best]):
            yield Finding(
                code="unreliable-contender",
                severity="warning",
                model=name,
                message=f"Under {method}, this model's score is unreliable, and it could be the best if it were right.",
                advice="Mend what the other findings say about this model, or remove it from the comparison.",
            )
        elif noise_decides(score, mcse):
            yield Finding(
                code="monte-carlo-error",
                severity="warning",
                model=name,
                message=f"Under {method}, the Monte Carlo error ({mcse:.1f}) is "
                f"too large to tell whether this model beats '{best}' or is clearly worse.",
                advice="Raise sampling.draws: four times the draws halve the error.",
            )


def _could_be_best(score: Score, best: Score) -> bool:
    """Give the model all its doubt, and where its score is not finite, the best that either model gave any unit."""
    own, target = _pointwise(score), _pointwise(best)
    finite = np.isfinite(own)
    hoped = np.where(finite, own, own[finite].max(initial=target.max()))
    noise = math.hypot(score.mcse if finite.all() else CLEAR_ELPD / MONTE_CARLO_ERRORS, best.mcse)
    return not hoped.sum() + score.doubt + MONTE_CARLO_ERRORS * noise < best.elpd


def _selection_bias(ranked: Mapping[str, Score], method: str) -> Iterator[Finding]:
    if not ranked or not (found := _standing(next(iter(ranked)), ranked)).by_luck:
        return
    yield Finding(
        code="selection-bias",
        severity="warning" if found.by_luck == found.close else "note",
        message=f"Under {method}, '{found.best}' would be clearly better than {listing(map(repr, found.by_luck))} if "
        f"no other model had been tried. Among {found.candidates} candidates, luck alone can give such a lead.",
        advice="Confirm the lead on rows that played no part in the choice, or put the candidates' terms in one "
        "model with a shrinkage prior.",
    )


def _caveats(ranked: Mapping[str, Score], method: str, unit: Unit, count: int) -> Iterator[Finding]:
    if len(ranked) < 2:
        return
    best, *rivals = ranked
    if close := [name for name in rivals if deficit(ranked[name]) < CLEAR_ELPD]:
        yield Finding(
            code="small-difference",
            severity="note",
            message=f"Under {method}, '{best}' leads {listing(map(repr, close))} by less than {CLEAR_ELPD}: they "
            "predict about equally well, and se_diff and p_worse are rough for so small a difference.",
            advice="Choose among them on other grounds, such as simplicity, or combine them by their stacking weights.",
        )
    if count < FEW_UNITS:
        yield Finding(
            code="few-units",
            severity="note",
            message=f"With only {counted(count, unit)} under {method}, se_diff tends to be too small and "
            "p_worse too sure.",
            advice="Rely only on differences of several standard errors.",
        )
