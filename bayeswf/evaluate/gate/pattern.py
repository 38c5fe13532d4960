"""Whether new rows that are each only mildly surprising err together.

A row's lean is its mid-PIT less a half (Czado, Gneiting and Held 2009): positive for a response above its prediction,
and 0 on average if the model is right. No model is quite right, so each test asks for a large effect as well as a
significant one. benchmarks/gate_patterns.py measures the error rates that these limits give.
"""

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Floats

# The net lean is 90% of the gross when no response is above its least value, or a normal one drifts by 1.25 SDs.
ONE_SIDED_SHARE, ONE_SIDED_ERRORS = 0.9, 4.0
# Labels follow their predictions with a slope of 1 if the model is right, 0 if they are shuffled, and -1 if inverted.
LEAST_SLOPE, SLOPE_ERRORS = 0.5, 3.5
# Young rows are rightly censored more often, so the share must move and the model must disagree, each by 2.5 errors.
CENSORED_SHIFT, CENSORED_ERRORS = 0.25, 2.5


def lean_errors(leans: Floats, masses: Floats, shared: Floats) -> float:
    """The net lean in standard errors, which are wider where the leans of the `shared` rows come in runs.

    `masses` holds the probability of each response, or 0 for a density. The variance is never taken as less than the
    squares that were seen, so that a few rare events are no pattern.
    """
    variance = max(float((1 - masses**3).sum() / 12), float(leans @ leans))
    runs = max(float(shared[1:] @ shared[:-1] / (shared @ shared)), 0) if shared.any() else 0
    return abs(float(leans.sum())) / (variance * (1 + runs) / (1 - runs)) ** 0.5 if variance > 0 else 0


def one_sided(leans: Floats, errors: float) -> bool:
    return errors > ONE_SIDED_ERRORS and bool(abs(leans.sum()) > ONE_SIDED_SHARE * np.abs(leans).sum())


def unrelated(leans: Floats) -> bool:
    """Whether binary labels have stopped following their predictions. A label's lean is half of its residual.

    The predictions must not be leave-one-out ones, which move against their own labels.
    """
    chances = np.clip((leans > 0) - 2 * leans, 0, 1)
    centred = chances - chances.mean()
    lost, spread = -2 * leans @ centred, centred @ centred
    error = np.sqrt(chances * (1 - chances) @ centred**2)
    return bool(not np.allclose(centred, 0) and lost > max((1 - LEAST_SLOPE) * spread, SLOPE_ERRORS * error))


def censored_otherwise(new: NDArray[np.bool_], shared: NDArray[np.bool_], errors: float) -> bool:
    """From whether each row is censored, and the `lean_errors` of the new ones."""
    if errors <= CENSORED_ERRORS or not len(shared):
        return False
    error = np.sqrt(np.r_[new, shared].var() * (1 / len(new) + 1 / len(shared)))
    return bool(abs(new.mean() - shared.mean()) > max(CENSORED_SHIFT, CENSORED_ERRORS * error))
