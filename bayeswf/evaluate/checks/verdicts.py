"""One test among those of `posterior_predictive`, and what to say if it fails."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from bayeswf.core.records import record

HEAVIER = "Try a family with other tails, such as student_t or neg_binomial, or a transform of the response."
ADVICE = {
    "spread": "Try a family with its own dispersion, such as neg_binomial or beta_binomial, or add group effects.",
    "tails": f"Check the extreme rows for errors. {HEAVIER}",
    "zeros": "Try neg_binomial, a zero_inflated family, or a hurdle, which allows too few zeros as well.",
    "shares": "Add the predictors or intercepts that let the model match each label's share.",
    "loo-pit": HEAVIER,
    "mean": "Let the mean bend, as with I(x^2), s(x) or another link, or add an interaction or group effects.",
    "variance": "Model the scale too, as with `sigma ~ x`, or use lognormal or gamma if errors grow with the mean.",
    "autocorrelation": "Intervals are too narrow while this stands. Add lagged terms, or mend the shape of the trend.",
    "statistic": "Add to the model what this statistic measures.",
}
MEAN_OR_MEMORY = "Errors that persist in time can look like this too. Add lagged terms, or let the mean bend."
EXACT_ZEROS = (
    "A continuous family gives no value a probability of its own. Treat the zeros as censored, or give them one with "
    "hurdle_lognormal, hurdle_gamma or zero_inflated_beta."
)
WEIGHTS = {"loo-pit": 2, "mean": 4, "variance": 4, "autocorrelation": 4, "statistic": 2}
"""The commonest faults get the largest parts of the check's level. Any other kind of test has a weight of 1."""


@record
class Verdict:
    """`chance` is that of so extreme a result, allowing for sides and for all that the test tried; NaN if untested.

    `figures` hold at least `observed` and `p_value`. `fault` is a sentence for the case that the test fails.
    """

    kind: str
    chance: float
    fault: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    advice: str = ""  # in place of its kind's


def weight(kind: str) -> int:
    """A test's part of the check's level, against the others'."""
    return WEIGHTS.get(kind, 1)
