"""Score a fit made elsewhere, and check what its file tells of the sampler."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import batched
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.results import Finding, Score
from bayeswf.evaluate.validation import score_matrix
from bayeswf.models.stored.source import LogLikelihood
from bayeswf.stats import diagnostics
from bayeswf.stats.thresholds import least_stored_ess, rhat_limit, stray_divergences

FEWEST_IN_CHAIN = 10  # draws, for R-hat and the ESS to mean anything
BLOCKS_AT_ONCE = 32  # enough to keep the threads busy, while little of the file is in memory


class Feed:
    """Reads a fit's panels once, in order, and hands them out as blocks to be scored in parallel.

    Afterwards `totals` holds each draw's log-likelihood.
    """

    def __init__(self, fit: LogLikelihood, pool: Executor) -> None:
        self._fit, self._pool, self._panels = fit, pool, fit.panels()
        self._panel: NDArray[np.floating] = np.empty((fit.draws, 0))
        self._ready: dict[int, NDArray[np.floating]] = {}
        self._sums: dict[int, Floats] = {}
        self.totals = np.zeros(fit.draws)

    def map_blocks[R](self, work: Callable[[Ints], R], blocks: Sequence[Ints]) -> Iterator[R]:
        for wave in batched(blocks, BLOCKS_AT_ONCE):
            self._ready = {rows[0]: self._take(len(rows)) for rows in wave}
            yield from self._pool.map(work, wave)
            self.totals += sum(self._sums.pop(rows[0]) for rows in wave)

    def block(self, rows: Ints) -> Floats:
        """Observations by draws."""
        values = np.array(self._ready[rows[0]].T, dtype=np.float64, order="C")
        self._sums[rows[0]] = values.sum(axis=0)
        if not np.isfinite(self._sums[rows[0]]).all():
            at, draw = np.unravel_index(np.argmax(np.nan_to_num(np.abs(values), nan=np.inf)), values.shape)
            cause = f"the log-likelihood of observation {rows[at] + 1} is {values[at, draw]} in draw {draw + 1}."
            remedy = "Values that are not finite cannot be scored, and leaving them out would flatter the model."
            raise InputError(cause, Place(self._fit.file), remedy)
        return values

    def _take(self, count: int) -> NDArray[np.floating]:
        parts = []
        while count:
            if not self._panel.shape[1]:
                self._panel = next(self._panels)
            parts.append(self._panel[:, :count])
            self._panel, count = self._panel[:, count:], count - parts[-1].shape[1]
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def score(name: str, fit: LogLikelihood, method: Literal["loo", "waic"], pool: Executor) -> tuple[Score, list[Finding]]:
    """The score, with its units in the file's order. They are named by position, as results get committed."""
    labels = [f"observation {at + 1}" for at in range(fit.size)]
    feed = Feed(fit, pool)
    chains = fit.chains or 1
    found, findings = score_matrix(name, feed.block, fit.size, fit.draws, chains, labels, method, feed.map_blocks)
    findings = [_without_repair(finding) for finding in findings]
    if not (faults := list(_faults(fit, feed.totals))):
        return found, findings
    message = f"The sampler did not converge: {'; '.join(faults)}."
    advice = "Sample again with more draws or smaller steps, and check each parameter in the tool that fitted it."
    findings.append(
        Finding(code="stored-fit-unreliable", severity="warning", model=name, message=message, advice=advice)
    )
    doubt = max(found.doubt, float(feed.totals.max()) - found.elpd)  # as good as its best draw
    return found.model_copy(update={"reliable": False, "doubt": doubt}), findings


def _without_repair(finding: Finding) -> Finding:
    if finding.code != "high-pareto-k":
        return finding
    advice = "A stored fit cannot be refitted: run the model through `bayeswf run`, which repairs such rows."
    return finding.model_copy(update={"advice": advice})


def _faults(fit: LogLikelihood, totals: Floats) -> Iterator[str]:
    if fit.divergences > stray_divergences(fit.draws):
        yield f"{fit.divergences} of {fit.draws} draws diverged"
    if fit.chains is None or fit.draws < FEWEST_IN_CHAIN * fit.chains:
        return
    if (rhat := diagnostics.rhat(totals[None], fit.chains)[0]) > rhat_limit(1, fit.chains, fit.draws // fit.chains):
        yield f"the R-hat of the total log-likelihood is {rhat:.3f}"
    if (ess := diagnostics.ess_bulk(totals[None], fit.chains)[0]) < least_stored_ess(fit.chains):
        yield f"the bulk ESS of the total log-likelihood is {ess:.0f}"
