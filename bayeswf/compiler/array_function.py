"""Functions from one array to another, for work whose scalar graph would grow with the size of the array."""

from collections.abc import Callable
from enum import IntEnum, auto
from typing import Protocol

from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import LONG, POINTER, Value, Writer
from bayeswf.core.arrays import Floats

ROUTINE = ir.FunctionType(LONG, [POINTER])  # it takes its slots, and nothing reads its result


class ArraySlot(IntEnum):
    """What an array function's two routines read. Each array is entries by cases."""

    CASES = 0
    ARGUMENTS = auto()
    OUTPUTS = auto()
    ARGUMENT_ADJOINTS = auto()
    OUTPUT_ADJOINTS = auto()
    SIZES = auto()  # the first of the function's own `sizes`


class Cells:
    """One case's entries in one of those arrays."""

    def __init__(self, out: Writer, slot: ArraySlot, case: Value) -> None:
        (slots,) = out.function.args
        self.out, self.stride = out, out.read(slots, ArraySlot.CASES, LONG)
        self.first = out.cell(out.read(slots, slot, POINTER), case)

    def __getitem__(self, entry: Value) -> Value:
        return self.out.read(self.first, self.out.builder.mul(entry, self.stride))

    def __setitem__(self, entry: Value, value: Value) -> None:
        self.out.write(self.first, self.out.builder.mul(entry, self.stride), value)


class ArrayFunction(Protocol):
    """The compiled code reads its `sizes` from slots, so each class of function is compiled once."""

    @property
    def sizes(self) -> tuple[int, ...]: ...

    @property
    def output_count(self) -> int: ...

    def compute(self, arguments: Floats) -> Floats:
        """In NumPy: the outputs by any other axes, from the arguments by those axes."""

    def write_forward(self, out: Writer, case: Value) -> None:
        """Code that fills one case's outputs from its arguments."""

    def write_adjoint(self, out: Writer, case: Value) -> None:
        """Code that fills one case's argument adjoints from its output adjoints, which it may overwrite."""


def routines(function: ArrayFunction) -> tuple[int, int]:
    """The addresses of the compiled forward and adjoint functions."""

    def source() -> str:
        module = ir.Module()
        _write_routine(Writer(module, "forward", ROUTINE), function.write_forward)
        _write_routine(Writer(module, "adjoint", ROUTINE), function.write_adjoint)
        return str(module)

    library = jit.load("array function", type(function).__name__, source)
    return library.address("forward"), library.address("adjoint")


def _write_routine(out: Writer, write_case: Callable[[Writer, Value], None]) -> None:
    (slots,) = out.function.args
    with out.loop(out.read(slots, ArraySlot.CASES, LONG)) as case:
        write_case(out, case)
    out.builder.ret(LONG(0))
