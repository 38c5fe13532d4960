"""A model's graphs and machine code, and what its draws and its density need of the model itself."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import Place
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import Model
from bayeswf.language.syntax import Expr
from bayeswf.models.statements.kernel import Kernel
from bayeswf.models.statements.nesting import Nesting
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.stages import Stages
from bayeswf.models.statements.structure.structure import Structure
from bayeswf.models.statements.summation import Summation
from bayeswf.models.statements.vector import Vector, vector_of


class Compiled:
    """What depends on the structure alone, shared by a model's copies on other data."""

    def __init__(self, structure: Structure, time: str | None) -> None:
        self.structure, self.time = structure, time
        self._kernels: dict[Nesting, Kernel] = {}

    def __reduce__(self) -> tuple[type, tuple[Structure, str | None]]:
        return Compiled, (self.structure, self.time)

    @cached_property
    def program(self) -> Program:
        return Program(self.structure, self.time)

    @cached_property
    def vector(self) -> Vector | None:
        return vector_of(self.program)

    @cached_property
    def summation(self) -> Summation | None:
        return Summation.of(self.program)

    def kernel(self, nesting: Nesting) -> Kernel:
        if self.vector and self.vector.followers:  # they come last, so no effect could follow them
            nesting = ()
        if nesting not in self._kernels:
            priors = {name: self.program.nested_prior(name, outer) for name, outer in nesting}
            self._kernels[nesting] = Kernel(
                Stages.of(self.program, priors or self.program.priors, self.vector, self.summation)
            )
        return self._kernels[nesting]


class CompiledModel(Model, Protocol):
    """A statement model as its draws and its density see it. It makes them, so they cannot name its class."""

    @property
    def program(self) -> Program: ...

    @property
    def compiled(self) -> Compiled: ...

    @property
    def place(self) -> Place: ...

    def log_recorded(self, rows: Ints, encoding: Encoding) -> float: ...

    def in_written_order(self, names: Iterable[str]) -> list[str]: ...

    def scalar(self, text: str, place: Place) -> Expr: ...
