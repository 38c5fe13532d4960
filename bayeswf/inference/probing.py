"""The sparsity of a density that cannot tell its own, from which slopes change when some coordinates move.

A slope that shares no term with those coordinates stays the same to the last bit.
"""

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.inference.sparsity import MAX_DENSE, Sparsity
from bayeswf.stats.ordering import distinct

MOST_UNPROBED = 40  # coordinates, whose whole curvature costs next to nothing
MOST_WHOLE = 600  # coordinates that are kept whole where they have no sparsity, as in a wide regression
MOST_SINGLY = 1000  # coordinates that are moved one at a time, which costs about as much as coding them does
MODULI = (31, 37, 41)  # buckets of the rest. Two links of a coordinate seldom share a bucket under all three
TRIES_A_SHARE = 6  # random moves of each share of the coordinates, which rank them by their number of links
HUB_SHARE, LEAST_HUB_LINKS = 0.1, 30  # a coordinate with links to so many of the others is no level of a plate
MOVE = 1e-3  # short enough to stay where the density is defined


def probe(entry: Entry, point: Floats) -> Sparsity:
    """At a point where the gradient is finite, and nothing is zero by chance. It takes at most a few thousand."""
    size = entry.size
    if size <= MOST_UNPROBED:
        return Sparsity(size)
    probes, everything = _Probes(entry, point), np.arange(size)
    singly = everything if size <= MOST_SINGLY else np.argsort(-probes.busyness(), kind="stable")[:MOST_SINGLY]
    ties = np.array([probes.changed(each[None]) for each in singly])
    is_level = _levels(singly, ties)
    found, unread = probes.decoded(np.setdiff1d(everything, singly))
    moved, changed = np.nonzero(ties & is_level & is_level[singly, None])
    one, other = np.hstack([[singly[moved], changed], found])
    unread[singly] = False
    is_tangled = is_level & unread & (np.count_nonzero(unread) > size / 2)
    kept = is_level & ~is_tangled
    keys = (np.minimum(one, other) * size + np.maximum(one, other))[kept[one] & kept[other] & (one != other)]
    links = np.array(np.divmod(distinct(keys), size))
    sparsity = Sparsity(size, [np.flatnonzero(kept)[:, None]], links, np.flatnonzero(is_tangled))
    is_full = len(sparsity.partition.tangled) or np.count_nonzero(~is_level) == MAX_DENSE
    return Sparsity(size) if is_full and size <= MOST_WHOLE else sparsity


def _levels(singly: Ints, ties: Bools) -> Bools:
    """Whether each coordinate is left once the hubs are taken out, the busiest first."""
    is_level, counts = np.ones(ties.shape[1], dtype=bool), ties.sum(axis=1)
    for _ in range(MAX_DENSE):
        busiest = counts.argmax()
        if counts[busiest] < max(HUB_SHARE * len(is_level), LEAST_HUB_LINKS):
            break
        is_level[singly[busiest]] = False
        counts -= ties[:, singly[busiest]]
        counts[busiest] = 0
    return is_level


class _Probes:
    def __init__(self, entry: Entry, point: Floats) -> None:
        self.entry, self.point, self.rng = entry, point, np.random.default_rng(0)
        self.slopes = entry.evaluate(point[:, None])[1][:, 0]
        self.moved = point + MOVE * self.rng.uniform(0.5, 1, len(point))  # unequal, or a difference would not move

    def changed(self, coordinates: Ints) -> Bools:
        """The slopes that change when these coordinates move."""
        point = self.point.copy()
        point[coordinates] = self.moved[coordinates]
        return self.entry.evaluate(point[:, None])[1][:, 0] != self.slopes

    def busyness(self) -> Floats:
        """For each coordinate, a number that grows with the log of its number of links."""
        size = len(self.point)
        counts = np.repeat(2 ** np.arange(int(np.log2(size))), TRIES_A_SHARE)
        return np.sum([self.changed(self.rng.choice(size, count, replace=False)) for count in counts], axis=0)

    def decoded(self, coordinates: Ints) -> tuple[Ints, Bools]:
        """Links to these coordinates, and whether each coordinate has so many that most could not be read.

        For each binary digit, the half of a bucket with a 1 there moves, and then the half with a 0. A slope with one
        link into the bucket changes with just one of the two, and so spells out its place.
        """
        size = len(self.point)
        links, muddles = [np.empty((2, 0), dtype=np.int64)], np.zeros(size, dtype=np.int64)
        for bucket in (coordinates[first::modulus] for modulus in MODULI for first in range(modulus)):
            if not len(bucket):
                continue
            place = np.zeros(size, dtype=np.int64)
            is_single, is_muddled = np.ones(size, dtype=bool), np.zeros(size, dtype=bool)
            for digit in range(len(bucket).bit_length()):
                has_one = (np.arange(len(bucket)) >> digit) % 2 == 1
                by_ones, by_zeros = self.changed(bucket[has_one]), self.changed(bucket[~has_one])
                place[by_ones] += 1 << digit
                is_single &= by_ones != by_zeros
                is_muddled |= by_ones & by_zeros
            read = np.flatnonzero(is_single & (place < len(bucket)))
            links.append(np.array([read, bucket[place[read]]]))
            muddles += is_muddled
        return np.hstack(links), muddles > len(MODULI) * 2
