"""Scores of the same units, ranked, and whether the ranking can be trusted."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Literal

import numpy as np
from pydantic import JsonValue

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.results import Finding, Score, Validation
from bayeswf.stats.compare import FEW_UNITS, SMALL_DIFFERENCE, difference, stacking_weights

type Unit = Literal["row", "group", "origin", "data"]

UNRANKED = dict.fromkeys(("elpd_diff", "se_diff", "p_worse", "weight"), math.nan)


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
    horizon = (options or {}).get("horizon")
    ranked = _ranked(scores, horizon - 1 if isinstance(horizon, int) else 0)
    unranked = {name: score.model_copy(update=UNRANKED) for name, score in scores.items() if name not in ranked}
    models, best = ranked | unranked, next(iter(ranked), None)
    count = len(_pointwise(next(iter(scores.values())))) if scores else 0
    doubts = list(_doubts(models, best, method)) if best else []
    trusted = best is not None and models[best].reliable and not doubts
    validation = Validation(
        unit=unit, n=count, best=best, trusted=trusted, options=dict(options or {}), models={**models}
    )
    return validation, [*doubts, *_caveats(ranked, method, unit, count)]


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
    return {
        name: scores[name].model_copy(update=change | {"elpd_diff": min(change["elpd_diff"], 0.0), "weight": weight})
        for name, change, weight in zip(names, changes, stacking_weights(pointwise.T).tolist(), strict=True)
    }


def _doubts(models: Mapping[str, Score], best: str, method: str) -> Iterator[Finding]:
    """A finding for each rival that keeps the ranking from being trusted."""
    for name, score in models.items():
        if name == best:
            continue
        if not score.reliable and _could_be_best(score, models[best]):
            yield Finding(
                code="unreliable-contender",
                severity="warning",
                model=name,
                message=f"Under {method}, this model's score is unreliable, and it could be the best if it were right.",
                advice="Mend what the other findings say about this model, or remove it from the comparison.",
            )
        elif _noise_decides(score, models[best]):
            yield Finding(
                code="monte-carlo-error",
                severity="warning",
                model=name,
                message=f"Under {method}, the Monte Carlo error ({math.hypot(score.mcse, models[best].mcse):.1f}) is "
                f"too large to tell whether this model beats '{best}' or is clearly worse.",
                advice="Raise sampling.draws: four times the draws halve the error.",
            )


def _could_be_best(score: Score, best: Score) -> bool:
    """Give the model all its doubt, and where its score is not finite, the best that either model gave any unit."""
    own, target = _pointwise(score), _pointwise(best)
    finite = np.isfinite(own)
    hoped = np.where(finite, own, own[finite].max(initial=target.max()))
    noise = math.hypot(score.mcse if finite.all() else SMALL_DIFFERENCE / 2, best.mcse)
    return not hoped.sum() + score.doubt + 2 * noise < best.elpd


def _noise_decides(score: Score, best: Score) -> bool:
    """Whether the Monte Carlo error spans both winning and losing clearly. Models that tie are no fault."""
    margin, gap = 2 * math.hypot(score.mcse, best.mcse), -score.elpd_diff
    return gap - margin < 0 and gap + margin > max(SMALL_DIFFERENCE, 2 * score.se_diff)


def _caveats(ranked: Mapping[str, Score], method: str, unit: Unit, count: int) -> Iterator[Finding]:
    if len(ranked) < 2:
        return
    best, *rivals = ranked
    if close := [name for name in rivals if ranked[name].elpd_diff > -SMALL_DIFFERENCE]:
        yield Finding(
            code="small-difference",
            severity="note",
            message=f"Under {method}, '{best}' leads {listing(map(repr, close))} by less than {SMALL_DIFFERENCE}: they "
            "predict about equally well, and se_diff and p_worse are rough for so small a difference.",
            advice="Choose among them on other grounds, such as simplicity, or combine them by their stacking weights.",
        )
    if count < FEW_UNITS:
        yield Finding(
            code="few-units",
            severity="note",
            message=f"With only {count} {unit}{'s' * (count != 1)} under {method}, se_diff tends to be too small and "
            "p_worse too sure.",
            advice="Rely only on differences of several standard errors.",
        )
