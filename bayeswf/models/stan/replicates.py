"""A program's replicates and their means on the raw scale, for any rows, with simulated lags where they are wanted."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.prediction import Means
from bayeswf.core.records import record
from bayeswf.models.stan.outcome import Outcome
from bayeswf.models.stan.program import Output
from bayeswf.models.stan.scope import View

REPEATS = 64  # replicates for a mean that has no formula, which leave it an eighth of the response's own noise
COPIES = 128  # draws that share an instance; each costs a pass over all of them, and more instances cost their making

type Generate = Callable[[Output, int], Floats]
"""From an output and a seed to its variables by some rows by draws."""

type Simulated = dict[int, Floats]
"""By row, the raw response that each draw simulated."""


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**32))


@record
class Replicates:
    """Of these rows. `chances` gives those of a response's categories, where the program can tell them."""

    outcome: Outcome
    rows: Ints
    generate: Generate
    chances: Callable[[], Floats | None] = lambda: None

    def drawn(self, rng: np.random.Generator) -> Floats:
        y_rep = self.outcome.scope.program.y_rep
        assert y_rep
        return self.outcome.raw(self.generate(y_rep, seed_from(rng))[0], self.rows)

    def exact_means(self) -> Means | None:
        outcomes, arguments = np.array(self.outcome.form.outcomes), self.outcome.scope.program.arguments
        if arguments and self.outcome.has_exact_mean:
            mean = self.outcome.exact_mean(self.generate(arguments, 0), self.rows)
            if len(outcomes) != 2:
                return Means(mean, np.empty((*mean.shape, 0)))
            second = (mean - outcomes[0]) / (outcomes[1] - outcomes[0])
            return Means(mean, np.stack([1 - second, second], axis=2))
        chances = self.chances()
        return None if chances is None else Means(chances @ outcomes, chances)

    def means(self, rng: np.random.Generator) -> Means:
        if exact := self.exact_means():
            return exact
        outcomes, total = np.array(self.outcome.form.outcomes), self.drawn(rng)
        counts = (total[:, :, None] == outcomes).astype(float)
        for _ in range(REPEATS - 1):
            drawn = self.drawn(rng)
            total, counts = total + drawn, counts + (drawn[:, :, None] == outcomes)
        return Means(total / REPEATS, counts / REPEATS)


def in_turn(
    outcome: Outcome, position: Floats, rows: Ints, simulated: Simulated, plain: Callable[[Ints], Replicates]
) -> Iterator[Replicates]:
    """The rows in an order in which each can read the ones before, if the caller adds what it draws to `simulated`.

    `position` is that of the whole instance, and `plain` serves the rows that read observed responses alone.
    """
    feed = outcome.scope.feed
    steps = {back for column, back, _ in feed.lags if column == feed.response}
    unobserved = np.array([*rows, *simulated], dtype=np.int64)
    waits = np.zeros(len(feed.table), dtype=bool)
    for back in steps:
        waits |= np.isin(feed.table.lagged(back), unobserved)
    if not waits[rows].all():
        yield plain(rows[~waits[rows]])
    for row in feed.table.time_order[np.isin(feed.table.time_order, rows[waits[rows]])].tolist():
        views = cache(partial(_views, outcome, row, simulated, position.shape[1]))
        yield Replicates(outcome, np.array([row]), partial(_by_own_copy, views, position))


def _views(outcome: Outcome, row: int, simulated: Simulated, size: int, output: Output) -> list[View]:
    """Data are fixed in an instance, so it gets a copy of the row for each of some draws, with that draw's lags."""
    feed = outcome.scope.feed
    observed = feed.table.numbers(outcome.scale.column)

    def responses(rows: Ints) -> Floats:
        return np.array([simulated.get(at, np.full(size, observed[at])) for at in rows.tolist()])

    cells = feed.cells(np.array([row]), responses)
    parts = ({name: each[start : start + COPIES] for name, each in cells.items()} for start in range(0, size, COPIES))
    return [outcome.scope.copies(output, row, part) for part in parts]


def _by_own_copy(views: Callable[[Output], list[View]], position: Floats, output: Output, seed: int) -> Floats:
    parts = []
    for at, view in enumerate(views(output)):
        values = view.generate(position[view.source, at * COPIES : (at + 1) * COPIES], seed + at)
        parts.append(np.diagonal(values, axis1=1, axis2=2))
    return np.concatenate(parts, axis=1)[:, None]
