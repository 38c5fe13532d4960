"""Which of a statement model's coordinates share a term of its density."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.inference.sparsity import Sparsity
from bayeswf.models.statements.structure.design import REFERENCE, Design
from bayeswf.models.statements.structure.structure import Index
from bayeswf.stats.ordering import distinct


def sparsity_of(design: Design, rows: Ints, spans: Mapping[str, slice]) -> Sparsity:
    """The parameters of one level are linked, and so are all the levels that one row reaches.

    A field's coordinates are whitened already, and have no links.
    """
    size, starts = sum(span.stop - span.start for span in spans.values()), dict[Index, list[int]]()
    counts: dict[Index, int] = {}
    apart = [np.arange(spans[name].start, spans[name].stop)[:, None] for name in design.structure.fields]
    for name, span in spans.items():
        if (
            name not in design.structure.fields
            and (index := design.structure.index_of(name))
            and span.stop > span.start
        ):
            starts.setdefault(index, []).append(span.start)
            counts[index] = span.stop - span.start
    plates = {index: np.arange(counts[index])[:, None] + starts[index] for index in starts}
    links = [np.empty((2, 0), dtype=np.int64)]
    reached: list[tuple[Ints, Ints]] = []  # a plate, and a level of it for each row
    for index, plate in plates.items():
        links += [np.array(pair) for pair in combinations(plate.T, 2)]
        known = design.levels(index, design.representatives(index, rows))
        for used in design.levels(index, design.reached(rows, index)):
            reached.append((plate, np.where(used == REFERENCE, -1, np.searchsorted(known, used))))
    links += [_between(*first, *second) for first, second in combinations(reached, 2)]
    one, other = np.sort(np.hstack(links), axis=0)
    keys = distinct((one * size + other)[one != other])
    return Sparsity(size, [*plates.values(), *apart], np.array(np.divmod(keys, size)))


def _between(plate: Ints, levels: Ints, other_plate: Ints, other_levels: Ints) -> Ints:
    """The links between all the coordinates of each pair of levels, where -1 is no level."""
    keys = (levels * len(other_plate) + other_levels)[(levels >= 0) & (other_levels >= 0)]
    levels, other_levels = np.divmod(distinct(keys), len(other_plate))
    return np.array(np.broadcast_arrays(plate[levels, :, None], other_plate[other_levels, None, :])).reshape(2, -1)
