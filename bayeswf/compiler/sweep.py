"""Run scalar graphs over a large matrix of rows by draws in one compiled pass, with no matrix in between.

It gives what `interpret.run` gives. What is the same in every row, or in every draw, is still left to NumPy.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import groupby

import numpy as np
from llvmlite import ir

from bayeswf.compiler import interpret, jit, simd
from bayeswf.compiler.emit import LONG, POINTER, Writer
from bayeswf.compiler.graph import Depends, Node, frontier, leaf, replaced
from bayeswf.compiler.simd import Value
from bayeswf.core.arrays import COMPILED_CELLS, Floats, Ints
from bayeswf.core.records import record
from bayeswf.language.syntax import COMPARISONS
from bayeswf.store.cache import digest

LONGEST_DOT = 12  # products; a longer sum of coefficients times columns is quicker as a product of matrices
LEAST_CELLS, LEAST_DRAWS = 30_000, 32  # of a block, below which laying it out takes longer than NumPy would
CELL = Depends.ROW | Depends.UNKNOWN
# So quick that a test of whether their branch is taken would cost more than it saves.
_QUICK = {"+", "-", "*", "/", "neg", "square", "dot", "scaled", "where", "check", "&", "|", *COMPARISONS}
_SWEEP = ir.FunctionType(ir.VoidType(), [LONG, LONG, POINTER, POINTER])  # rows, draws, numbers, addresses
_CALL = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)


@record(eq=False)
class Gathered:
    """The matrix `values[places]`, which is never made."""

    values: Floats
    places: Ints


type Inputs = Callable[[Sequence[Node]], Sequence[Floats | Gathered]]


def repays(whole: int, rows: int, draws: int) -> bool:
    """Whether to sweep a block of this shape, in a job of so many cells in all."""
    return whole >= COMPILED_CELLS and rows * draws >= LEAST_CELLS and draws >= LEAST_DRAWS


def run(roots: Sequence[Node], inputs: Inputs, rows: int, draws: int) -> list[Floats]:
    """The roots' values, rows by draws. `inputs` gives those of leaves and of other parts, as `interpret.run` would."""
    if draws < simd.LANES:
        raise ValueError("a sweep needs a whole vector of draws")
    plan = _plan(tuple(roots))
    given = inputs([*plan.numbers, *plan.matrices])
    numbers = np.empty((rows, len(plan.numbers)))
    for at, values in enumerate(given[: len(plan.numbers)]):
        assert not isinstance(values, Gathered)
        numbers[:, at : at + 1] = values
    results = [np.empty((rows, draws)) for _ in roots]
    matrices = [_gathered(values, rows, draws) for values in (*given[len(plan.numbers) :], *results)]
    addresses = np.column_stack([each.values.ctypes.data + each.values.strides[0] * each.places for each in matrices])
    plan.function(rows, draws, numbers.ctypes.data, addresses.ctypes.data)
    return results


def on_arrays(roots: Sequence[Node], arrays: dict[Node, Floats], rows: int, draws: int) -> list[Floats]:
    """As `run`, given each leaf's values."""
    return run(roots, lambda nodes: interpret.run(nodes, arrays.__getitem__), rows, draws)


def _gathered(matrix: Floats | Gathered, rows: int, draws: int) -> Gathered:
    """Whole rows of doubles, and places that are within them: compiled code is unchecked."""
    if not isinstance(matrix, Gathered):
        matrix = Gathered(matrix, np.arange(rows) if len(matrix) > 1 else np.zeros(rows, dtype=np.int64))
    values, places = matrix.values, matrix.places.astype(np.int64)
    if places.shape != (rows,) or not np.all((places >= 0) & (places < len(values))):
        raise IndexError("a row of a sweep lies outside its matrix")
    if values.shape[1] == draws and values.dtype == np.float64 and values.strides[1] == values.itemsize:
        return Gathered(values, places)
    used, places = np.unique(places, return_inverse=True)
    return Gathered(np.ascontiguousarray(np.broadcast_to(values[used], (len(used), draws)), dtype=np.float64), places)


@record
class _Plan:
    """The function reads, for each row, each of `numbers`, and the addresses of `matrices` and then of the results."""

    numbers: list[Node]
    matrices: list[Node]
    function: Callable[..., None]


def _is_input(node: Node) -> bool:
    return node.depends != CELL or not node.args or (node.op == "dot" and len(node.args) > 2 * LONGEST_DOT)


@lru_cache(maxsize=256)
def _plan(roots: tuple[Node, ...]) -> _Plan:
    inputs = frontier(roots, _is_input)
    numbers, matrices = [node for node in inputs if not node.unknown], [node for node in inputs if node.unknown]
    leaves = [leaf("input", at, CELL) for at in range(len(inputs))]
    shape = replaced(roots, dict(zip([*numbers, *matrices], leaves, strict=True)))

    def source() -> str:
        return str(_Sweep(shape, leaves[: len(numbers)], leaves[len(numbers) :]).module)

    library = jit.load("sweep", digest([root.key for root in shape], len(numbers), len(matrices)), source)
    return _Plan(numbers, matrices, _CALL(library.address("sweep")))


class _Sweep(Writer):
    def __init__(self, roots: Sequence[Node], numbers: Sequence[Node], matrices: Sequence[Node]) -> None:
        super().__init__(ir.Module(), "sweep", _SWEEP)
        rows, draws, all_numbers, all_addresses = self.function.args
        builder, width = self.builder, len(matrices) + len(roots)
        vectors = builder.udiv(builder.add(draws, LONG(simd.LANES - 1)), LONG(simd.LANES))
        last = builder.sub(draws, LONG(simd.LANES))
        with self.loop(rows) as row:
            own_numbers = self.cell(all_numbers, builder.mul(row, LONG(len(numbers))))
            own_addresses = self.cell(all_addresses, builder.mul(row, LONG(width)), POINTER)
            self.values |= {node: self.spread(self.read(own_numbers, at)) for at, node in enumerate(numbers)}
            starts = [self.read(own_addresses, at, POINTER) for at in range(width)]
            with self.loop(vectors) as vector:
                first = builder.mul(vector, LONG(simd.LANES))
                first = builder.select(builder.icmp_signed("<", first, last), first, last)  # the last one overlaps
                cells = [self.cell(start, first) for start in starts]
                for node, cell in zip(matrices, cells, strict=False):
                    self.values[node] = builder.load(cell, align=8, typ=simd.DOUBLES)
                for value, cell in zip(self._taken_branches(roots), cells[len(matrices) :], strict=True):
                    builder.store(self.spread(value), cell, align=8)
        builder.ret_void()

    def _taken_branches(self, roots: Sequence[Node]) -> list[Value]:
        """As `compute`, but a run of steps is skipped if no lane takes its branch of a `where`."""
        steps, _ = interpret.schedule(tuple(roots), frozenset())
        operations = [step for step in steps if step.node.args]
        for within, run in groupby(operations, lambda step: step.within):
            nodes = [step.node for step in run]
            branches = [(steps[test].node, outcome) for test, outcome in sorted(within)]
            known = [(test, outcome) for test, outcome in branches if test in self.values]
            if known and not _QUICK.issuperset(node.op for node in nodes):
                self._if_taken(nodes, known)
            else:
                self.compute(nodes)
        return self.compute(roots)

    def _if_taken(self, nodes: Sequence[Node], branches: Sequence[tuple[Node, bool]]) -> None:
        agreeing = [self.holds(self.spread(self.values[test]), "!=" if taken else "==", 0) for test, taken in branches]
        is_taken, unused = self.any_lane(reduce(self.builder.and_, agreeing)), [simd.DOUBLES(None)] * len(nodes)
        values = self.replaced_if(is_taken, lambda: list(map(self.spread, self.compute(nodes))), unused)
        self.values.update(zip(nodes, values, strict=True))
