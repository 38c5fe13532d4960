"""PSIS-LOO and WAIC from blocks of a log-likelihood matrix, with no model behind it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from bayeswf.core.arrays import BLOCK_CELLS, COMPILED_CELLS, TASK_CELLS, Floats, Ints, blocks, keep_freed_memory
from bayeswf.core.results import Finding, Score
from bayeswf.evaluate.validation import large
from bayeswf.evaluate.validation.summary import Attempt, summarise
from bayeswf.evaluate.validation.units import Fault, Outcomes, Units
from bayeswf.stats import elpd, psis

type Spread = Callable[[Callable[[Ints], Outcomes], Sequence[Ints]], Iterable[Outcomes]]

WAIC_P = 0.4  # a row's penalty above which WAIC is unreliable (Vehtari, Gelman and Gabry 2017)


def score_matrix(
    name: str,
    log_lik: Callable[[Ints], Floats],
    count: int,
    draws: int,
    chains: int,
    labels: Sequence[str] | None = None,
    method: Literal["loo", "waic"] = "loo",
    spread: Spread = map,
) -> tuple[Score, list[Finding]]:
    """Score `count` rows, without repair. The whole matrix is never held.

    `log_lik` takes a run of consecutive row numbers and returns rows by draws, chain after chain. `spread` is a
    `map` that may call it from several threads. `labels` name the rows in troubles and findings.
    """

    def describe(rows: Ints) -> list[str]:
        return [f"row {row + 1}" if labels is None else labels[row] for row in rows]

    rows = np.arange(count)
    if method == "waic":
        attempt = waic_attempt(log_lik, rows, draws, spread)
    else:
        leave_out = partial(large.leave_out, chains=chains, whole=count * draws)
        first = in_blocks(lambda block: Outcomes.of(leave_out(log_lik(block))), rows, draws, spread)
        attempt = Attempt(first, first, psis.threshold(draws))
    scored = summarise(name, method, Units("row", rows[:, None], describe), attempt)
    return scored.score, list(scored.findings)


def waic_attempt(log_lik: Callable[[Ints], Floats], rows: Ints, draws: int, spread: Spread) -> Attempt:
    outcomes = in_blocks(lambda block: Outcomes.of(elpd.waic(log_lik(block))), rows, draws, spread)
    return Attempt(outcomes.blame(Fault.WAIC_P, outcomes.lpd - outcomes.elpd > WAIC_P))


def in_blocks(score: Callable[[Ints], Outcomes], rows: Ints, draws: int, spread: Spread) -> Outcomes:
    keep_freed_memory()
    cells = TASK_CELLS if len(rows) * draws >= COMPILED_CELLS else BLOCK_CELLS  # compiled code makes few passes
    return Outcomes.join(list(spread(score, [rows[block] for block in blocks(len(rows), draws, cells)])))
