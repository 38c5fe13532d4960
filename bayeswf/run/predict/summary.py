"""From predictive draws to columns of numbers. A number that the draws cannot support is left out."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.protocols.prediction import Forecast, Forecaster
from bayeswf.core.records import record
from bayeswf.core.table import number_label

MOST_UNDEFINED = 0.01  # the share of a row's draws that may be set aside
MOST_NOISE = 0.05  # the Monte Carlo error of a mean, as a share of the central 90% of the predictions
LEAST_JUDGED = 200  # with fewer draws, any mean is that noisy


@record(eq=False)
class Response:
    """How to present a response. `labels` name the categories that have probabilities; `text` spells its values."""

    name: str
    labels: tuple[str, ...]
    text: tuple[str, ...]
    ordered: bool
    outcomes: tuple[float, ...]

    @classmethod
    def of(cls, name: str, models: Sequence[Forecaster]) -> Self:
        """It has categories only if all the models have the same ones."""
        forms = [model.responses[name] for model in models]
        text = forms[0].text
        outcomes = forms[0].outcomes if len({form.outcomes for form in forms}) == 1 else ()
        ordered = not outcomes or any(form.ordered for form in forms)
        labels = tuple(text[int(outcome)] if text else number_label(outcome) for outcome in outcomes)
        return cls(name, labels, text, ordered, outcomes)

    def spell(self, values: Floats) -> np.ndarray:
        if not self.text:
            return values
        return np.array([*self.text, None], dtype=object)[np.nan_to_num(values, nan=-1).astype(np.int64)]


@record(eq=False)
class ResponseSummary:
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
def summarise(response: Response, forecast: Forecast, interval: float) -> ResponseSummary:
    """Central intervals that hold the share `interval` of the draws in which the model is defined."""
    ends = ((1 - interval) / 2, (1 + interval) / 2)
    defined = ~np.isnan(forecast.drawn)
    lost = 1 - defined.mean(axis=1)
    usable = lost <= MOST_UNDEFINED
    has_mean = np.ones(len(lost), dtype=bool)

    chances: dict[str, Floats] = {}
    for k, label in enumerate(response.labels):
        chances |= _estimate(f"P({label})", forecast.chances[:, :, k], defined, ends)

    columns: dict[str, Floats] = {}
    if response.ordered:
        median, low, high, q5, q95 = quantiles(forecast.drawn, [0.5, *ends, 0.05, 0.95])
        if not response.text:
            expected = _estimate("expected", forecast.expected, defined, ends)
            has_mean = np.isfinite(expected["expected"]) & ~_noisy(forecast.expected, expected["expected"], q95 - q5)
            columns = {name: np.where(has_mean, values, np.nan) for name, values in expected.items()}
        columns |= {"predicted": median, "predicted_low": low, "predicted_high": high}
    else:
        likeliest = np.argmax([chances[f"P({label})"] for label in response.labels], axis=0)
        columns["predicted"] = np.array(response.outcomes)[likeliest]

    columns = {name: np.where(usable, values, np.nan) for name, values in (columns | chances).items()}
    spelt = {name: response.spell(values) for name, values in columns.items() if name.startswith("predicted")}
    faults = {"no-prediction": ~usable, "draws-set-aside": usable & (lost > 0), "no-mean": usable & ~has_mean}
    return ResponseSummary(columns | spelt, faults)


def _noisy(expected: Floats, mean: Floats, width: Floats) -> Bools:
    """Whether a few huge draws carry the mean, as when a wide prior is exponentiated. A rare count has no width."""
    error = np.sqrt(np.nansum((expected - mean[:, None]) ** 2, axis=1)) / expected.shape[1]
    return (error > MOST_NOISE * np.where(width > 0, width, 1)) & (expected.shape[1] >= LEAST_JUDGED)
