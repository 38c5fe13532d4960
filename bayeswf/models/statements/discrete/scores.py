"""Scores with the discrete parameters summed out, and draws of those, given the other training rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Bools, Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.models.statements.discrete.grid import Grid, Runs
from bayeswf.models.statements.discrete.tally import Tally, at_values, choose, log_sum
from bayeswf.models.statements.values import Levels, Values
from bayeswf.store.cache import digest

KEPT_CELLS = (
    10_000_000  # a tally of all the groups is kept up to this size; beyond it, each block of rows makes its own
)


@record(eq=False)
class _ByGroup:
    """Rows in the order of their groups, so that a few groups' are found without a pass over all."""

    rows: Ints
    groups: Ints

    @classmethod
    def of(cls, rows: Ints, groups: Ints) -> "_ByGroup":
        order = np.argsort(groups, kind="stable")
        return cls(rows[order], groups[order])

    def sharing(self, groups: Ints) -> Ints:
        wanted = np.unique(groups)
        starts, ends = np.searchsorted(self.groups, wanted), np.searchsorted(self.groups, wanted, "right")
        return np.concatenate([self.rows[:0], *(self.rows[start:end] for start, end in zip(starts, ends, strict=True))])


@record(eq=False)
class _Given:
    """Rows by runs by draws: each run's log weight given the group's other rows, and the row's own log-likelihood."""

    rows: Ints
    runs: Runs
    log_weights: Floats
    log_lik: Floats


@record(eq=False)
class SummedOut:
    """Nothing here reads the values that `sample` has drawn for its discrete parameters."""

    sample: Values

    @property
    def size(self) -> int:
        return self.sample.size

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.sample)

    def _groups(self, rows: Ints) -> Ints:
        return self.sample.design.cells(self.grid.summation.index, rows)

    @cached_property
    def _training(self) -> _ByGroup:
        return _ByGroup.of(self.sample.rows, self._groups(self.sample.rows))

    def peers(self, rows: Ints) -> Ints:
        """The other training rows of these rows' groups."""
        return np.setdiff1d(self._training.sharing(self._groups(rows)), rows)

    def _tallies(self, sites: Ints, rows: Ints) -> Iterator[tuple[Ints, Tally]]:
        """A block of the groups of `sites` at a time: a site of each, and their tally with `rows`."""
        groups, firsts = np.unique(self._groups(sites), return_index=True)
        by_group = _ByGroup.of(rows, self._groups(rows))
        for block in blocks(len(firsts), self.grid.count * self.sample.size):
            own = sites[firsts[block]]
            yield own, Tally.of(self.sample, own, by_group.sharing(groups[block]))

    @np.errstate(invalid="ignore")
    def joint_log_lik(self, rows: Ints) -> Floats:
        """Where all rows are one group, its tally is kept, and only these rows are worked out again."""
        if not self.grid.summation.index and (kept := self._kept):
            counted = self._is_trained[rows]
            inside, new = (Tally.of(self.sample, rows, part, prior=False) for part in (rows[counted], rows[~counted]))
            return kept.plus(new).log_evidence - kept.plus(inside, sign=-1).log_evidence

        def evidence(given: Ints) -> Floats:
            return np.sum([tally.log_evidence for _, tally in self._tallies(rows, given)], axis=0)

        peers = self.peers(rows)
        return evidence(np.concatenate([peers, rows])) - (evidence(peers) if len(peers) else 0)

    def drawn(self, sites: Ints, rows: Ints) -> dict[str, Levels]:
        """Each discrete parameter in the groups of `sites`, drawn given `rows`."""
        rng = np.random.default_rng(int(digest(self.sample.seed, "discrete", sites), 16))
        parts = [(firsts, choose(tally.log_joint(), rng)) for firsts, tally in self._tallies(sites, rows)]
        firsts, chosen = (np.concatenate(each) for each in zip(*parts, strict=True))
        return {name: self.sample.levels_at(name, firsts, values[chosen]) for name, values in self.grid.values.items()}

    @cached_property
    def _is_trained(self) -> Bools:
        return np.isin(np.arange(len(self.sample.design.table)), self.sample.rows)

    @cached_property
    def _kept(self) -> Tally | None:
        sample = self.sample
        cells = len(np.unique(self._groups(sample.rows))) * self.grid.count * sample.size
        return (
            Tally.of(sample, sample.rows, sample.rows) if cells <= KEPT_CELLS or not self.grid.summation.index else None
        )

    def _by_run(self, graph: Node, rows: Ints, runs: Runs) -> Floats:
        found = at_values(self.sample, graph, np.repeat(rows, runs.first.shape[1]), runs.first.ravel())
        return found.reshape(*runs.first.shape, -1)

    def _given_others(self, rows: Ints) -> Iterator[_Given]:
        grid, term, tally = self.grid, self.grid.summation.likelihood, self._kept
        if tally is None or not np.isin(self._groups(rows), tally.groups).all():
            tally = Tally.of(self.sample, rows, self._training.sharing(self._groups(rows)))
        for block in blocks(len(rows), grid.runs(self.sample, term, rows).first.shape[1] * self.sample.size):
            own = rows[block]
            runs = grid.runs(self.sample, term, own)
            cells = grid.cells(runs, np.searchsorted(tally.groups, self._groups(own)), len(tally.groups))
            log_lik, log_weights = self._by_run(term.graph, own, runs), tally.open_runs[cells]
            is_counted = self._is_trained[own, None, None]
            is_wall = is_counted & ~(log_lik > -np.inf)
            np.subtract(log_weights, log_lik, out=log_weights, where=is_counted & ~is_wall)
            if is_wall.any():
                np.copyto(log_weights, tally.walled_runs[cells], where=is_wall)
            log_weights[~runs.used] = -np.inf
            yield _Given(own, runs, log_weights, log_lik)

    @np.errstate(invalid="ignore")
    def log_lik(self, rows: Ints) -> Floats:
        """Rows by draws, each given the other training rows of its group."""
        parts = [
            log_sum(each.log_weights + each.log_lik) - log_sum(each.log_weights) for each in self._given_others(rows)
        ]
        return np.vstack([np.empty((0, self.sample.size)), *parts])

    @np.errstate(invalid="ignore")
    def mixed(self, log_probabilities: Sequence[Node], rows: Ints) -> list[Floats]:
        """Graphs of the program, each averaged in the same way."""
        graphs = self.grid.summation.with_columns(log_probabilities)
        parts = [np.empty((len(graphs), 0, self.sample.size))]
        for each in self._given_others(rows):
            sums = [log_sum(each.log_weights + self._by_run(graph, each.rows, each.runs)) for graph in graphs]
            parts.append(np.minimum(np.array(sums) - log_sum(each.log_weights), 0))
        return list(np.hstack(parts))

    def row_by_row(self, rows: Ints) -> Floats:
        """Parameters by rows by draws: for each row, the first value of a run that is drawn given the others."""
        rng = np.random.default_rng(int(digest(self.sample.seed, "row by row", rows), 16))
        chosen = np.vstack(
            [np.take_along_axis(each.runs.first, choose(each.log_weights, rng), 1) for each in self._given_others(rows)]
        )
        return np.array([values[chosen] for values in self.grid.values.values()])
