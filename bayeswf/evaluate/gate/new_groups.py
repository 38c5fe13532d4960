"""The effects of groups that the baseline lacks, held against those of the groups that it has.

A multilevel model takes in a group in the wrong unit by widening its population, at no cost to any row's score.
"""

from collections.abc import Iterator

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.results import GateOutcome, ModelResult
from bayeswf.evaluate.gate.surprise import LIMIT

FEWEST_GROUPS = 5  # fewer say too little of their spread
FAR_SPREADS = 6  # effects that follow a straight trend reach 5.2 when their number doubles


def judge(old: ModelResult, new: ModelResult, name: str) -> Iterator[GateOutcome]:
    """A failure where the surprise of the effects that lie far out adds up to more than new rows are allowed."""
    far: dict[str, float] = {}
    for effect in new.group_effects:
        levels = [level for level in new.parameters if level.partition("[")[0] == effect]
        shared = [level for level in levels if level in old.parameters]
        added = [level for level in levels if level not in old.parameters]
        if len(shared) < FEWEST_GROUPS or not added:
            continue
        known = np.array([new.parameters[level].mean for level in shared])
        found = np.array([new.parameters[level].mean for level in added])
        doubt = np.median([old.parameters[level].sd for level in shared])
        distances = _distances(found, known, float(doubt))
        beyond = distances > FAR_SPREADS
        if _surprise(distances[beyond], len(shared) - 1).sum() > LIMIT:
            far |= {added[at]: float(distances[at]) for at in np.flatnonzero(beyond)}
    if far:
        worst = listing((f"{level} ({far[level]:.0f})" for level in sorted(far, key=far.__getitem__, reverse=True)), 3)
        yield GateOutcome(
            rule="new groups",
            model=name,
            passed=False,
            message=f"New groups lie far outside those that {name} knew. In SDs of their effects: {worst}.",
            details=("Check their rows for another unit or a bad join. If they are right, refresh the baseline.",),
        )


@np.errstate(all="ignore")
def _distances(found: Floats, known: Floats, doubt: float) -> Floats:
    """In SDs of the `known` effects, each uncertain by `doubt`. Positive ones are often skewed, so logs are tried."""
    raw = np.abs(found - known.mean()) / np.hypot(known.std(ddof=1), doubt)
    logged = np.abs(np.log(found) - np.log(known).mean()) / np.log(known).std(ddof=1)
    return np.asarray(np.fmin(raw, logged))


def _surprise(distances: Floats, freedom: int) -> Floats:
    """About minus the log of Student's tail, since the spread is itself an estimate."""
    return freedom / 2 * np.log1p(distances**2 / freedom)
