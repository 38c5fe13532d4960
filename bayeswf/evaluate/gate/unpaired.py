"""Rows without an id whose responses show how many of the baseline's are gone, but not which.

Dropping the rows that scored worst would hide a loss from any comparison of totals. So the scores must show which
rows went, or else the verdict must hold whichever did.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from bayeswf.core.arrays import MOST_ALIGNED_CELLS, Floats
from bayeswf.core.records import record
from bayeswf.core.results import Finding, Results, Score, Validation
from bayeswf.evaluate.gate.limits import GateLimits
from bayeswf.evaluate.gate.loss import NOISE_ERRORS, Loss, by_unit
from bayeswf.evaluate.pairing import Pairing
from bayeswf.stats import subsequence

# For each effective parameter, the sum of squares by which a refit on fewer rows may move the sorted scores.
# Those that a fault has dealt anew seldom come within it. benchmarks/gate_unpaired.py measures the errors.
REFIT_MOVES = 0.05

UNDECIDED = "gate-undecided"
REMEDY = (
    "Set data.id, and make the baseline again from its own data and models. Or give its run folder as the baseline, "
    "or run its models on today's rows and take that as the baseline."
)


def by_scores(old: Results, new: Results, method: str, pairing: Pairing, namesakes: dict[str, str]) -> Pairing:
    """An exact pairing, if the file kept its order and any one model's scores show it. Otherwise the same one."""
    before, after, count = old.validation[method], new.validation[method], len(pairing.new)
    skips = min(pairing.only_old + min(math.ceil(pairing.unsure), count // 2), MOST_ALIGNED_CELLS // max(count, 1))
    if pairing.exact or not count or skips < pairing.only_old:
        return pairing
    for name, reference in namesakes.items():
        if reference not in before.models or name not in after.models:
            continue
        was, now = by_unit(before.models[reference], before.n), by_unit(after.models[name], after.n)[pairing.new]
        if not np.isfinite(was.sum() + now.sum()) or (found := subsequence.followed(was, now, skips)) is None:
            continue
        kept = found < before.n
        shared = int(kept.sum())
        paired = replace(pairing, old=found[kept], new=pairing.new[kept], exact=True, unsure=0)
        return replace(paired, only_old=before.n - shared, only_new=after.n - shared)
    return pairing


@record
class LossRange:
    """The loss if the rows that are gone were the baseline's best, and if they were its worst.

    The first has the widest standard error that any pairing gives, and the second the narrowest. `repeated` is the loss
    if the scores are the baseline's over again, less some. `allowance` is what rows could account for that were
    replaced without a trace, since their responses were tied.
    """

    least: Loss
    most: Loss
    repeated: Loss | None
    allowance: float

    @classmethod
    def between(cls, old: Validation, reference: str, new: Validation, name: str, pairing: Pairing) -> Self:
        first, second = old.models[reference], new.models[name]
        before, after = np.sort(by_unit(first, old.n)), np.sort(by_unit(second, new.n)[pairing.new])

        def loss(partners: Floats, gone: str = "") -> Loss:
            premise = f", if the rows that are gone were its {gone}" if gone and pairing.only_old else ""
            return replace(Loss.of(partners - after, first, second, new), premise=premise)

        repeated = None
        if isinstance(second, Score) and pairing.only_old * len(after) <= MOST_ALIGNED_CELLS:
            positions, misfit = subsequence.nearest(before, after, pairing.only_old)
            if misfit <= REFIT_MOVES * np.fmax(second.p, 1) + first.mcse**2 + second.mcse**2:
                repeated = loss(before[positions])
        least, most = loss(before[: len(after)][::-1], "best"), loss(before[pairing.only_old :], "worst")
        return cls(least, most, repeated, NOISE_ERRORS * math.sqrt(pairing.unsure * before.var()))

    @property
    def middle(self) -> Loss:
        return self._allowed(replace(self.most, parts=(self.least.parts + self.most.parts) / 2))

    def settled(self, limits: GateLimits, as_it_was: bool) -> Loss | None:
        """The loss by which to judge, or None if the verdict depends on which rows are shared.

        The allowance can exceed any limit, so it excuses only a model that is as it was.
        """
        if not self._allowed(self.least).judged(limits)[0]:
            return self.least
        if not as_it_was:
            utmost = replace(self.most, parts=self.most.parts + self.allowance / len(self.most.parts))
            return self.most if utmost.judged(limits)[0] else None
        loss = self._allowed(self.repeated or self.most)
        return loss if loss.judged(limits)[0] else None

    def _allowed(self, loss: Loss) -> Loss:
        return replace(loss, noise=math.hypot(loss.noise, self.allowance), unpaired=self.allowance > 0)

    def undecided(self, reference: str, name: str) -> Finding:
        rival = "the baseline" if reference == name else f"the baseline's {reference}"
        ends = (f"{-self.most.amount - self.allowance:+.1f}", f"{-self.least.amount + self.allowance:+.1f}")
        message = (
            f"Without data.id the rows could not be paired, so it cannot be told whether {name} is worse than {rival} "
            f"by more than the limits. On the shared rows it moved by {' to '.join(dict.fromkeys(ends))} "
            f"{self.most.measure}."
        )
        return Finding(code=UNDECIDED, severity="warning", model=name, message=message, advice=REMEDY)


def changed_share(pairing: Pairing) -> float:
    """The rows that came or went, for each of the baseline's. A posterior mean moves by its root, in posterior SDs."""
    return min(1, (pairing.only_old + pairing.only_new + pairing.unsure) / (len(pairing.new) + pairing.only_old))
