"""From predictive draws to columns of numbers. A number that the draws cannot support is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.table import number_label
from bayeswf.models.statements.draws import Sample
from bayeswf.models.statements.predictive import Outcome
from bayeswf.models.statements.structure.laws import ORDINAL

MOST_UNDEFINED = 0.01  # the share of a row's draws that may be set aside
MOST_NOISE = 0.05  # the Monte Carlo error of a mean, as a share of the central 90% of the predictions
LEAST_JUDGED = 200  # with fewer draws, any mean is that noisy


@dataclass(frozen=True, eq=False)
class Response:
    """How to present a response. `labels` name the categories that have probabilities; `text` spells its values."""

    name: str
    labels: tuple[str, ...]
    text: tuple[str, ...]
    ordered: bool
    outcomes: tuple[float, ...]

    @classmethod
    def of(cls, name: str, samples: Sequence[Sample]) -> Self:
        likelihoods = [sample.model.program.observations[name].likelihood for sample in samples]
        text = samples[0].model.categories.get(name, ())
        outcomes = likelihoods[0].outcomes if len({each.outcomes for each in likelihoods}) == 1 else ()
        ordered = not outcomes or any(each.law.name in ORDINAL for each in likelihoods)
        labels = tuple(text[int(outcome)] if text else number_label(outcome) for outcome in outcomes)
        return cls(name, labels, text, ordered, outcomes)

    def spell(self, values: Floats) -> np.ndarray:
        if not self.text:
            return values
        return np.array([*self.text, None], dtype=object)[np.nan_to_num(values, nan=-1).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Summary:
    """Columns with a value for each row, and for each kind of fault the rows that have it."""

    columns: Mapping[str, np.ndarray]
    faults: Mapping[str, Bools]


def quantiles(draws: Floats, levels: Sequence[float]) -> Floats:
    """Levels by rows: order statistics of the draws that are not NaN, so that those of counts are counts."""
    ordered, counts = np.sort(draws, axis=1), np.count_nonzero(~np.isnan(draws), axis=1)
    ranks = np.ceil(np.round(np.outer(levels, counts), 6)).astype(np.int64) - 1
    return ordered[np.arange(len(draws)), ranks.clip(min=0)]


def _estimate(name: str, draws: Floats, defined: Bools, ends: Sequence[float]) -> dict[str, Floats]:
    low, high = quantiles(draws if defined.all() else np.where(defined, draws, np.nan), ends)
    return {name: draws.sum(axis=1, where=defined) / defined.sum(axis=1), f"{name}_low": low, f"{name}_high": high}


@np.errstate(all="ignore")
def summarise(response: Response, outcome: Outcome, interval: float) -> Summary:
    ends, defined = ((1 - interval) / 2, (1 + interval) / 2), ~np.isnan(outcome.drawn)
    lost = 1 - defined.mean(axis=1)
    usable, has_mean, columns = lost <= MOST_UNDEFINED, np.ones(len(lost), dtype=bool), dict[str, Floats]()
    if response.ordered:
        median, low, high, q5, q95 = quantiles(outcome.drawn, [0.5, *ends, 0.05, 0.95])
        if not response.text:
            expected = _estimate("expected", outcome.expected, defined, ends)
            has_mean = np.isfinite(expected["expected"]) & ~_noisy(outcome.expected, expected["expected"], q95 - q5)
            columns = {name: np.where(has_mean, values, np.nan) for name, values in expected.items()}
        columns |= {"predicted": median, "predicted_low": low, "predicted_high": high}
    chances = [
        _estimate(f"P({text})", outcome.chances[:, :, k], defined, ends) for k, text in enumerate(response.labels)
    ]
    if not response.ordered:
        likeliest = np.argmax([next(iter(each.values())) for each in chances], axis=0)
        columns["predicted"] = np.array(response.outcomes)[likeliest]
    columns |= {name: values for each in chances for name, values in each.items()}
    columns = {name: np.where(usable, values, np.nan) for name, values in columns.items()}
    spelt = {name: response.spell(values) for name, values in columns.items() if name.startswith("predicted")}
    faults = {"no-prediction": ~usable, "draws-set-aside": usable & (lost > 0), "no-mean": usable & ~has_mean}
    return Summary(columns | spelt, faults)


def _noisy(expected: Floats, mean: Floats, width: Floats) -> Bools:
    """Whether a few huge draws carry the mean, as when a wide prior is exponentiated. A rare count has no width."""
    error = np.sqrt(np.nansum((expected - mean[:, None]) ** 2, axis=1)) / expected.shape[1]
    return (error > MOST_NOISE * np.where(width > 0, width, 1)) & (expected.shape[1] >= LEAST_JUDGED)
