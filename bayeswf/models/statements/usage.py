"""Which training rows use each level of the indexed parameters, and so which levels belong to some rows alone."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Bools, Ints, members
from bayeswf.core.records import record
from bayeswf.models.statements.structure.design import REFERENCE, Design
from bayeswf.models.statements.structure.structure import Index


@record(eq=False)
class Usage:
    """`free` says, by level, which of a field's levels could be integrated out."""

    design: Design
    training_rows: Ints
    free: Mapping[str, Bools]

    def _is_free(self, name: str, levels: Ints) -> Bools:
        return self.free[name][levels] if name in self.free else levels != REFERENCE

    @cached_property
    def _indices(self) -> dict[str, Index]:
        """A level that a recursion takes on to all later rows belongs to no rows alone."""
        indices = {name: each.index for name, each in self.design.structure.parameters.items() if each.index}
        indices = {name: index for name, index in indices.items() if name not in self.design.structure.discrete}
        return {name: index for name, index in indices.items() if not self.design.is_carried(index)}

    @cached_property
    def _is_trained(self) -> Bools:
        trained = np.zeros(len(self.design.table), dtype=bool)
        trained[self.training_rows] = True
        return trained

    def _used(self, index: Index, rows: Ints) -> Ints:
        """Rows by gathers: the distinct levels that each row uses, padded with REFERENCE."""
        levels = np.sort(self.design.levels(index, self.design.reached(rows, index)).T)
        is_repeat = levels[:, 1:] == levels[:, :-1]
        levels[:, 1:][is_repeat] = REFERENCE
        return levels

    @cached_property
    def _counts(self) -> dict[Index, Ints]:
        """How many training rows use each level."""
        counts = {}
        for index in set(self._indices.values()):
            used = self._used(index, self.training_rows)
            counts[index] = np.bincount(used[used != REFERENCE], minlength=self.design.level_count(index))
        return counts

    def own_labels(self, rows: Ints) -> dict[int, tuple[str, ...]]:
        """For each of these rows that has levels which no other training row uses, their reported names."""
        found: dict[int, tuple[str, ...]] = {}
        for name, index in self._indices.items():
            for sites in self.design.reached(rows, index):
                levels = self.design.levels(index, sites)
                is_own = self._is_free(name, levels) & (self._counts[index][levels] == self._is_trained[rows])
                labels = self.design.reported_names(name, sites[is_own])
                for row, label in zip(rows[is_own].tolist(), labels, strict=True):
                    found[row] = tuple(dict.fromkeys([*found.get(row, ()), label]))
        return found

    def own_sites(self, rows: Ints) -> dict[str, Ints]:
        """By parameter, a site for each level of these rows that no training row outside them uses."""
        own = {}
        for name, index in self._indices.items():
            sites = self.design.representatives(index, rows)
            levels = self.design.levels(index, sites)
            inside = np.sort(self._used(index, rows[self._is_trained[rows]]), axis=None)
            uses_inside = np.searchsorted(inside, levels, "right") - np.searchsorted(inside, levels)
            if len(alone := sites[self._is_free(name, levels) & (self._counts[index][levels] == uses_inside)]):
                own[name] = alone
        return own

    def rows_by_level(self) -> list[Ints]:
        """For each level of each index, the training rows that use it."""
        found = []
        for index in dict.fromkeys(self._indices.values()):
            used = self._used(index, self.training_rows)
            rows = np.broadcast_to(self.training_rows[:, None], used.shape)[used != REFERENCE]
            found += [rows[positions] for positions in members(used[used != REFERENCE])]
        return found
