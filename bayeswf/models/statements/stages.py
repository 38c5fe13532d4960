"""A density as stages in the order in which they run, and the slots from which the kernel reads each of them.

`kernel.py` writes the code that reads the slots, and `layout.py` fills them. Both take every position from here.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum, auto
from functools import cached_property

from bayeswf.compiler import simd
from bayeswf.compiler.graph import Depends, Node, constant, frontier, in_order, leaf
from bayeswf.core.records import record
from bayeswf.models.statements.blocks import output_leaf
from bayeswf.models.statements.prior import Prior
from bayeswf.models.statements.program import Program
from bayeswf.models.statements.summation import SUMMED, Summation
from bayeswf.models.statements.vector import WHOLE, Vector

WEIGHT = leaf("weight", depends=Depends.ROW)  # how many equal rows a row stands for


class KernelSlot(IntEnum):
    """The first slots. Those of the stages follow, in order."""

    VALUES = 0  # the buffer that holds the parameters, and the arguments and outputs of blocks
    ADJOINTS = auto()  # its twin, for the derivatives of the density by those
    BUFFER_SIZE = auto()
    ROUTINES = auto()  # for each block, the address of its `RoutineSlot`s
    CHUNKED = auto()  # a function that runs the likelihood's loop in chunks, or 0 if that is short
    CHUNKED_SLOTS = auto()


class RoutineSlot(IntEnum):
    FORWARD = 0
    FORWARD_SLOTS = auto()
    ADJOINT = auto()
    ADJOINT_SLOTS = auto()


class LoopSlot(IntEnum):
    """A loop's first slots. Each of its numbers follows, and then each reference, as an offset or an array of them."""

    STEPS = 0
    OUTPUT = auto()  # its first offset, which is also that of the free coordinate
    COLUMNS = auto()  # steps by columns by lanes


class CallSlot(IntEnum):
    """How a block's arguments are gathered from the buffer."""

    COUNT = 0
    SOURCES = auto()  # the offset of each
    TARGET = auto()  # the first offset of the copies


def is_reference(node: Node) -> bool:
    """Whether it is a value in the buffer."""
    return node.op in ("value", "output")


@record
class Loop:
    """A statement's `term` of the density, summed over its levels or rows, and the `output` that it stores for each."""

    term: Node
    output: Node | None = None
    free: Node | None = None
    looped: bool = True
    lanes: int = 1

    @property
    def roots(self) -> list[Node]:
        return [self.term, self.output] if self.output else [self.term]

    @cached_property
    def references(self) -> list[Node]:
        return [node for node in in_order(self.roots) if is_reference(node)]

    @cached_property
    def inputs(self) -> list[Node]:
        """The largest parts that no parameter affects, which NumPy works out once for each fit."""
        return frontier(self.roots, lambda node: not node.unknown and WEIGHT not in node.args)

    @property
    def numbers(self) -> list[Node]:
        return [node for node in self.inputs if not node.varies]

    @property
    def columns(self) -> list[Node]:
        return [node for node in self.inputs if node.varies]

    @property
    def slot_count(self) -> int:
        return len(LoopSlot) + len(self.numbers) + len(self.references)


@record
class PriorLoop:
    prior: Prior
    loop: Loop


@record
class BlockCall:
    """`loops` store those of the block's arguments that the buffer does not hold already. Their slots come first."""

    block: str
    loops: dict[Node, Loop]


@record
class VectorLoop:
    """For a parameter of the vector, or the whole: it stores one of the vector's `arguments`, or sums a prior."""

    name: str
    loop: Loop


@record
class SummedLoop:
    """It stores a term of the summation for the block `SUMMED`, or adds that block's total to the density."""

    loop: Loop


type Stage = PriorLoop | BlockCall | VectorLoop | SummedLoop


@record
class Stages:
    """Each block is called just before the first statement that reads it.

    A `vector` comes after its scales. Its coordinates are stored as they are, and the block `WHOLE` replaces them.
    With a `summation`, the likelihood is part of that, and its own loop has only what is not scored.
    """

    before: list[Stage]
    likelihood: Loop

    @classmethod
    def of(
        cls,
        program: Program,
        priors: Mapping[str, Prior],
        vector: Vector | None = None,
        summation: Summation | None = None,
    ) -> "Stages":
        before: list[Stage] = []
        called: set[str] = set()

        def call_blocks(roots: Iterable[Node]) -> None:
            for name in program.blocks_read(roots):
                if name not in called:
                    called.add(name)
                    arguments = program.blocks[name].arguments
                    call_blocks(arguments)
                    before.append(BlockCall(name, _storing(arguments)))

        def add(prior: Prior) -> None:
            if prior.dist.discrete:
                return
            loop = Loop(prior.log_density, prior.value, prior.free, prior.free.varies)
            call_blocks(loop.roots)
            before.append(PriorLoop(prior, loop))

        for name, prior in priors.items():
            if not vector or name not in (*vector.names, *vector.followers):
                add(prior)
        if vector:
            for name in vector.names:
                add(priors[name].as_free())
            call_blocks([node for _, node in vector.arguments] + [priors[name].log_prior for name in vector.residuals])
            before += _vector_stages(vector, priors)
            for name in vector.followers:
                add(priors[name])
        if summation:
            call_blocks([program.fitted_log_lik, summation.prior.graph])
            before += [SummedLoop(Loop(constant(0), term.graph, lanes=simd.LANES)) for term in summation.terms]
            before += [BlockCall(SUMMED, {}), SummedLoop(Loop(output_leaf(SUMMED, 0, 0, varies=False), looped=False))]
            return cls(before, Loop(WEIGHT * program.unscored_log_lik, lanes=simd.LANES))
        call_blocks([program.fitted_log_lik])
        return cls(before, Loop(WEIGHT * program.fitted_log_lik, lanes=simd.LANES))

    @property
    def priors(self) -> dict[str, Prior]:
        return {stage.prior.name: stage.prior for stage in self.before if isinstance(stage, PriorLoop)}

    @property
    def summed(self) -> list[Loop]:
        """The loop that stores each term of the summation."""
        return [stage.loop for stage in self.before if isinstance(stage, SummedLoop) and stage.loop.output]

    @property
    def calls(self) -> list[BlockCall]:
        return [stage for stage in self.before if isinstance(stage, BlockCall)]

    @property
    def in_order(self) -> list[Loop | BlockCall]:
        steps: list[Loop | BlockCall] = []
        for stage in self.before:
            steps += [*stage.loops.values(), stage] if isinstance(stage, BlockCall) else [stage.loop]
        return [*steps, self.likelihood]


def _vector_stages(vector: Vector, priors: Mapping[str, Prior]) -> list[Stage]:
    stages: list[Stage] = [
        VectorLoop(name, Loop(constant(0), node, looped=node.varies)) for name, node in vector.arguments
    ]
    stages += [BlockCall(WHOLE, {}), VectorLoop(WHOLE, Loop(output_leaf(WHOLE, 0, 0, varies=False), looped=False))]
    for name in vector.residuals:
        stages.append(VectorLoop(name, Loop(priors[name].log_prior, looped=priors[name].free.varies)))
    return stages


def _storing(arguments: Iterable[Node]) -> dict[Node, Loop]:
    return {node: Loop(constant(0), node, looped=node.varies) for node in arguments if not is_reference(node)}
