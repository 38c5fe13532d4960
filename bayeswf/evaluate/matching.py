"""Which rows two tables share, and which columns changed on them, from the earlier one's digests.

An observation is its id, if it has one, and its responses. The later run usually has the keys of its cells at hand,
and from them makes the earlier one's digests again for the rows that they share.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, permutations

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.records import record
from bayeswf.core.results import DataRecord
from bayeswf.store import digests, identity
from bayeswf.store.digests import CENSORING, FOLDS, RESPONSES, SORTED, SOURCE, unpack
from bayeswf.store.identity import Keys

GONE = -1  # the partner of a row that the other table lacks
MOST_OFFSETS = 5000  # each costs a digest of a block, and is a chance in 17 million of a false match
MOST_SWAPPED = 6  # values of a response whose every exchange is tried: 720 digests of a block
IN_LINE = 3  # times the largest move among the confirmed rows; a row with the wrong partner moves by far more
SAME, UNKNOWN, DIFFERENT = 1, 0, -1  # what the digests tell of a row's block


@record
class Match:
    """`partner` is each old row's position in the new table, or GONE. `revised` counts the ids with another response.

    Unless it is `exact`, it tells only how many rows are shared and which of the new rows they are, and for their
    tied responses `unsure` rows on the two sides together may have been taken for shared or not in error.
    """

    partner: Ints
    revised: int = 0
    exact: bool = True
    unsure: float = 0


@record
class ColumnChanges:
    """Of the columns that both runs read: those that differ on shared rows, and those of which that cannot be told."""

    changed: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()


@record
class TablePair:
    old: DataRecord
    new: DataRecord

    @cached_property
    def cells(self) -> dict[str, Keys]:
        return digests.cells_of(self.new)

    @cached_property
    def old_cells(self) -> dict[str, Keys]:
        return digests.cells_of(self.old) if self.new.cells else {}

    @cached_property
    def responses(self) -> Keys:
        return digests.response_keys(self.cells, self.new.responses)

    @cached_property
    def old_values(self) -> Keys | None:
        """The old responses, in an order that says nothing of their rows."""
        return unpack(self.old.values, len(self.old.lines)) if self.old.values else None

    @property
    def by_id(self) -> bool:
        return bool(self.old.id) and set(self.old.id) == set(self.new.id)

    def match(self, moves: Callable[[Ints], Floats]) -> Match:
        """`moves` gives, for some partners, how far the score of each old row moved."""
        if self.by_id:
            old_ids, new_ids = unpack(self.old.keys, len(self.old.lines)), unpack(self.new.keys, len(self.new.lines))
            return self._unrevised(_partners(old_ids, new_ids), moves)
        if self.old_cells and (by_cells := self._by_cells()) is not None:
            return Match(by_cells)
        if self.resorted is not None:
            return Match(self.resorted)
        for partner in self._likely_partners():
            if self._confirms(RESPONSES, partner, moves):
                return Match(partner)
        if (anchor := self.old.anchor) in self.cells:  # it shows the order of rows whose responses were revised
            for partner in chain(self._grown(), self._slid(anchor, 0)):
                if self._confirms(anchor, partner, moves):
                    return self._unrevised(partner, moves)
        return self._by_values()

    def _unrevised(self, partner: Ints, moves: Callable[[Ints], Floats]) -> Match:
        """Part the rows whose response changed."""
        revised = self._revised(partner, moves)
        unrevised = partner.copy()
        unrevised[revised] = GONE
        return Match(unrevised, len(revised))

    def _revised(self, partner: Ints, moves: Callable[[Ints], Floats]) -> Ints:
        """The old rows whose partner has another response.

        The list of old responses shows how many rows have each value that none had before. Where several rows share
        that value, the revised ones are taken to be those whose scores moved most.
        """
        shared, none = np.flatnonzero(partner != GONE), np.empty(0, dtype=np.int64)
        if self.old_cells:
            return shared[self._old_responses()[shared] != self.responses[partner[shared]]]
        if (swapped := self._swapped(partner)) is not None:
            return shared[swapped[partner[shared]]]
        if self.old_values is None:
            return none
        unconfirmed = self.agreement(RESPONSES, partner)[shared] != SAME
        likeliest_last = shared[np.lexsort((moves(partner)[shared], unconfirmed))]
        if self.cells:
            return likeliest_last[_partners(self.responses[partner[likeliest_last]], self.old_values) == GONE]
        return likeliest_last[self._kept_values() :] if self.new.values else none

    def _swapped(self, partner: Ints) -> Bools | None:
        """The new rows whose response has traded places with another value, as when a flag is inverted.

        A model fits such data as well as before, so neither the scores nor the list of responses would show it.
        """
        if not self.cells:
            return None
        values, codes = np.unique(self.responses, return_inverse=True)
        agreement = self.agreement(RESPONSES, partner)
        if len(values) > MOST_SWAPPED or SAME in agreement:
            return None
        blocks = digests.block_rows(len(partner), self.old.blocks)
        for rows, was in zip(blocks, self.old.digests.get(RESPONSES, ()), strict=False):
            if DIFFERENT in agreement[rows]:
                for former in map(np.array, permutations(values)):
                    if digests.block_digests(identity.combined([former[codes[partner[rows]]]]), 1) == (was,):
                        return np.asarray(former[codes] != self.responses)
        return None

    def _old_responses(self) -> Keys:
        return digests.response_keys(self.old_cells, self.old.responses)

    def _kept_values(self) -> int:
        """How many of the old responses the new table has."""
        if SORTED in self.old.digests and self.old.digests[SORTED] == self.new.digests.get(SORTED):
            return len(self.old.lines)
        if self.old_values is None or not (self.cells or self.new.values):
            return 0
        values = self.responses if self.cells else unpack(self.new.values, len(self.new.lines))
        return int(np.count_nonzero(_partners(self.old_values, values) != GONE))

    def _by_cells(self) -> Ints | None:
        """Rows that agree on all shared columns pair first. The rest pair by their responses, unless those are tied.

        Copies of one row, as weights make, are no tie: any of them is as good a partner as another.
        """
        names = sorted(self.old_cells.keys() & self.cells.keys() - {SOURCE, CENSORING})
        old, new = self._old_responses(), self.responses
        contents = digests.content_keys(self.old_cells, names)
        partner = _partners(contents, digests.content_keys(self.cells, names))
        left, right = np.flatnonzero(partner == GONE), np.setdiff1d(np.arange(len(new)), partner)
        found = _partners(old[left], new[right])
        left, found = left[found != GONE], right[found[found != GONE]]
        partner[left] = found
        if np.array_equal(old, new[: len(old)]):
            return np.arange(len(old)) if len(left) else partner
        _, distinct, copy_of = np.unique(contents, return_index=True, return_inverse=True)
        return None if _tied(old[distinct])[copy_of[left]].any() else partner

    def _likely_partners(self) -> Iterator[Ints]:
        """How a file usually changes: it gains rows, or loses some at one end."""
        size = len(self.old.lines)
        yield from self._grown()
        if self.cells and self.old_values is not None:
            kept = np.flatnonzero(_partners(self.responses, self.old_values) != GONE)
            gone = np.full(size - len(kept), GONE)
            yield np.r_[kept, gone]
            yield np.r_[gone, kept]
            yield from self._slid(RESPONSES, size - self._kept_values())

    def _grown(self) -> Iterator[Ints]:
        size, new_size = len(self.old.lines), len(self.new.lines)
        if new_size >= size:
            yield np.arange(size)
            yield np.arange(size) + new_size - size

    def _slid(self, name: str, least: int) -> Iterator[Ints]:
        """A window that has moved along by `least` rows or more, if this column shows it at an offset that is tried."""
        size, block = len(self.old.lines), digests.block_rows(len(self.old.lines), self.old.blocks)[-1]
        keys, wanted = digests.covered(self.old, name, self.cells), self.old.digests.get(name, ())[-1:]
        for dropped in range(least, min(block[0] + 1, least + MOST_OFFSETS)):
            if block[-1] - dropped < len(keys) and digests.block_digests(keys[block - dropped], 1) == wanted:
                yield np.maximum(np.arange(size) - dropped, GONE)

    @cached_property
    def resorted(self) -> Ints | None:
        """The partners, if the table has the same rows in any order."""
        size = len(self.old.lines)
        if not self.old.order or size != len(self.new.lines):
            return None
        if self.cells.keys() >= set(self.old.used):
            content, order = digests.sorted_order(self.cells, self.old.used)
        elif self.new.order:
            content, order = self.new.content, unpack(self.new.order, size)
        else:
            return None
        if content != self.old.content:
            return None
        return order.astype(np.int64)[np.argsort(unpack(self.old.order, size))]

    def _confirms(self, name: str, partner: Ints, moves: Callable[[Ints], Floats]) -> bool:
        """A block that lost rows has no digest to match, so the scores of its other rows must be in line instead.

        They must also fit no better if the row that moved most is taken to be one of those that went.
        """
        agreement = self.agreement(name, partner)
        if DIFFERENT in agreement or SAME not in agreement:
            return False
        moved, unchecked = moves(partner), (agreement == UNKNOWN) & (partner != GONE)
        if (moved[unchecked] > IN_LINE * moved[agreement == SAME].max()).any():
            return False
        if not unchecked.any() or GONE not in partner:
            return True
        rival = np.insert(np.delete(partner, np.argmax(partner == GONE)), np.argmax(moved * unchecked), GONE)
        return bool(np.square(moved[partner != GONE]).sum() <= np.square(moves(rival)[rival != GONE]).sum())

    def _by_values(self) -> Match:
        """The responses show which of the new rows are shared, but not with which of the old ones.

        The more rows have equal responses, the more of them may have been replaced without a trace.
        """
        size, new_size, count = len(self.old.lines), len(self.new.lines), self._kept_values()
        partner = np.full(size, GONE)
        if self.cells and self.old_values is not None:
            partner[:count] = np.flatnonzero(_partners(self.responses, self.old_values) != GONE)
        else:
            partner[:count] = np.arange(count)
        ties = _tied(self.old_values).mean() if self.old_values is not None else 1
        added = new_size - count
        unseen = min(count, max(added, size - count) * ties / max(1 - ties, 1 / size))
        return Match(partner, exact=False, unsure=added * (ties if self.cells else 1) + 2 * unseen)

    def agreement(self, name: str, partner: Ints) -> Ints:
        """For each old row, whether its block of this column is the SAME, DIFFERENT or UNKNOWN."""
        old, found = self.old, np.full(len(partner), UNKNOWN)
        needed = {name, *digests.companions(old, name)} - {RESPONSES}
        if name not in old.digests:
            return found
        if self.cells and needed <= self.cells.keys():
            now = digests.block_digests(digests.covered(old, name, self.cells)[partner], old.blocks)
        elif self._laid_out_alike(name, partner):
            now = self.new.digests[name]
        else:
            return found
        for rows, was, is_now in zip(digests.block_rows(len(found), old.blocks), old.digests[name], now, strict=False):
            if GONE not in partner[rows]:
                found[rows] = SAME if was == is_now else DIFFERENT
        return found

    def _laid_out_alike(self, name: str, partner: Ints) -> bool:
        old, new = self.old, self.new
        alike = old.blocks == new.blocks and digests.companions(old, name) == digests.companions(new, name)
        return alike and name in new.digests and np.array_equal(partner, np.arange(len(new.lines)))

    def columns(self, match: Match) -> ColumnChanges:
        """A digest that a column shares tells against it only where its companions are known to be the same."""
        old, partner = self.old, match.partner
        names = [name for name in old.used if name in self.new.used and name not in (*old.responses, *old.id)]
        if old.censored or self.new.censored:
            names.append(CENSORING)
        if not match.exact:
            return ColumnChanges(unknown=tuple(names))
        shared, changed, unknown = partner != GONE, list[str](), list[str]()
        for name in (*names, RESPONSES):
            if name in self.old_cells and name in self.cells:
                found = np.where(self.old_cells[name] == self.cells[name][partner], SAME, DIFFERENT)
            else:
                found = self.agreement(name, partner)
                for companion in digests.companions(old, name):
                    found[(found == DIFFERENT) & (self.agreement(companion, partner) != SAME)] = UNKNOWN
            if (found[shared] == DIFFERENT).any():
                changed += old.responses if name == RESPONSES else [name]
            elif (found[shared] == UNKNOWN).any() and name != RESPONSES:
                unknown.append(name)
        if self.resorted is not None:
            unknown = [name for name in unknown if name == CENSORING]
        return ColumnChanges(tuple(changed), tuple(unknown))

    def censored_alike(self, match: Match, columns: ColumnChanges) -> bool:
        """Where the digests cannot tell, the counts may: only the rows that are gone can account for a difference."""
        if CENSORING in columns.changed:
            return False
        gone, shared = int((match.partner == GONE).sum()), match.partner[match.partner != GONE]
        if CENSORING in self.cells:
            least = most = int(np.count_nonzero(self.cells[CENSORING][shared]))
        else:
            least, most = self.new.censored - (len(self.new.lines) - len(shared)), self.new.censored
        return self.old.censored - gone - match.unsure <= most and least <= self.old.censored + match.unsure

    def same_folds(self, match: Match, folds: Ints | None) -> bool | None:
        """Whether the same rows are divided as they were, given each new row's fold; None where that is not known."""
        partner, was = match.partner, self.old.digests.get(FOLDS)
        if was is None or not match.exact or GONE in partner or len(partner) != len(self.new.lines):
            return None
        in_place = np.array_equal(partner, np.arange(len(partner)))
        if in_place:
            return was == self.new.digests.get(FOLDS)
        if folds is None or not self.cells:
            return None
        same = was == digests.fold_digests(self.responses[partner], folds[partner])
        return same if same or self.by_id else None  # equal rows without an id may only have changed places


def _partners(old: Keys, new: Keys) -> Ints:
    """Each old key's position among the new ones, or GONE. Equal keys pair in order, as far as they go."""
    partner = np.full(len(old), GONE)
    _, in_old, in_new = np.intersect1d(identity.numbered(old), identity.numbered(new), return_indices=True)
    partner[in_old] = in_new
    return partner


def _tied(keys: Keys) -> Bools:
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse] > 1)
