"""Graphs as machine code, which is compiled once for each structure and kept on disk by numba.

Its cache keys and its bare functions are reached in ways private to PyTensor, which pyproject.toml therefore bounds.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba import types
from numba.core.errors import TypingError
from numba.extending import intrinsic
from pymc.pytensorf import collect_default_updates
from pytensor.graph import Variable, rewrite_graph
from pytensor.link.numba.cache import compile_numba_function_src

from bayeswf.compiler.entry import Entry
from bayeswf.compiler.jit import compilations
from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.pymc.digest import graph_digest, python_operations
from bayeswf.models.pymc.lifting import Lifted, lift
from bayeswf.models.pytensor_config import graph_work
from bayeswf.store.cache import digest, library_versions

_OVER = """
def bayeswf_over(points, elements, out, reached, data, {generators}):
{arrays}
    for at in range(reached[0], len(points)):
        reached[0] = at
        arguments = (points[at], elements, {generators} {names})
        found, {generators} = inner(*arguments)
        if len(found) != out.shape[1]:
            raise IndexError
        for element in range(len(found)):
            out[at, element] = found[element]
"""
_DENSITY = """
def bayeswf_density(size, position, gradient, logp, data):
{arrays}
    arguments = (carray(position, size), {names})
    try:  # an exception that left this function would read as success
        value, slope = inner(*arguments)
    except Exception:
        return 1
    logp[0] = value.item()
    for at in range(size):
        gradient[at] = slope[at]
    return 0
"""
_kernels: dict[object, Any] = {}


class Program:
    """A vector that depends on `point`, on the integers `elements`, and perhaps on chance. It serves all threads."""

    def __init__(self, point: Variable, elements: Variable, output: Variable) -> None:
        with graph_work():
            self._lifted = lifted = lift(output.astype("float64"), [point, elements])
            generator = numba.typeof(np.random.default_rng(0))
            arguments = [types.float64[:, ::1], types.int64[::1], types.float64[:, ::1], *[types.int64[::1]] * 2]
            signature = types.void(*arguments, *[generator] * len(lifted.generators))
            self._function = _kernel(
                _OVER, lifted, _with_chance, lambda cache: numba.njit(signature, nogil=True, cache=cache)
            )
        self._data = _slots(lifted)

    def over(
        self, points: Floats, elements: Ints, width: int | None = None, rng: np.random.Generator | None = None
    ) -> Floats:
        """For draws by coordinates, the output by draws, which has `width` numbers or else one for each element.

        It is NaN where the model is undefined, as when a matrix has no Cholesky factor.
        """
        points, elements = np.require(points, np.float64, ["C", "W"]), np.require(elements, np.int64, ["C", "W"])
        out = np.empty((len(points), len(elements) if width is None else width))
        reached, rng = np.zeros(1, dtype=np.int64), rng or np.random.default_rng(0)
        while reached[0] < len(points):
            generators = [np.random.default_rng(rng.integers(2**63)) for _ in self._lifted.generators]
            try:
                self._function(points, elements, out, reached, self._data, *generators)
                break
            except (ArithmeticError, AssertionError, RuntimeError, ValueError):
                out[reached[0]] = np.nan
                reached += 1
        return out.T


def density_entry(position: Variable, log_density: Variable) -> Entry:
    """For the sampler. It keeps no state, so it serves all threads."""
    doubles = types.CPointer(types.float64)
    signature = types.int64(types.int64, doubles, doubles, doubles, types.CPointer(types.int64))
    with graph_work():
        lifted = lift(log_density.astype("float64"), [position])
        function = _kernel(_DENSITY, lifted, _with_gradient, lambda cache: numba.cfunc(signature, cache=cache))
    data = _slots(lifted)
    return Entry(position.type.shape[0], function.address, data.ctypes.data, (function, data, lifted))


def _with_chance(lifted: Lifted) -> list[Variable]:
    """The output, and the state in which it leaves each generator."""
    later = collect_default_updates([lifted.output], inputs=lifted.generators, must_be_shared=False)
    return [lifted.output, *(later.get(generator, generator) for generator in lifted.generators)]


def _with_gradient(lifted: Lifted) -> list[Variable]:
    total = rewrite_graph(lifted.output, include=("ShapeOpt", "canonicalize", "stabilize"))
    return [total, pt.grad(total, lifted.inputs[0], disconnected_inputs="ignore")]


def _slots(lifted: Lifted) -> Ints:
    """The address and the shape of each array."""
    return np.array([0, *(item for array in lifted.numbers for item in (array.ctypes.data, *array.shape))], np.int64)


def _source(template: str, lifted: Lifted) -> str:
    """The template, with the arrays read back from `_slots`."""
    lines, slot = [], 1
    for at, array in enumerate(lifted.numbers):
        shape = "".join(f"data[{slot + 1 + axis}], " for axis in range(array.ndim))
        lines.append(f"    array{at} = carray(pointer(data[{slot}]), ({shape}), np.{array.dtype.type.__name__})")
        slot += 1 + array.ndim
    return template.format(
        arrays="\n".join(lines),
        names="".join(f"array{at}, " for at in range(len(lines))),
        generators="".join(f"generator{at}, " for at in range(len(lifted.generators))),
    )


def _kernel(
    template: str, lifted: Lifted, outputs: Callable[[Lifted], list[Variable]], compiler: Callable[[bool], Any]
) -> Any:
    """The template, compiled round the graph. PyTensor sees the graph only if numba has no code for its structure."""
    source, inputs = _source(template, lifted), [*lifted.inputs, *lifted.generators, *lifted.parameters]
    structure = graph_digest([lifted.output], repr([each.type for each in inputs]), inputs)
    key, unseen = (
        digest(source, structure, library_versions(), Path(__file__).read_bytes()),
        python_operations([lifted.output]),
    )
    if (key, *unseen) not in _kernels:
        name = source.partition("(")[0].split()[-1]
        scope = {"__name__": __name__, "carray": numba.carray, "pointer": _pointer, "np": np, "inner": None}
        keep = not unseen and pytensor.config.numba__cache
        function = compile_numba_function_src(source, name, scope, cache_key=key if keep else None)
        with warnings.catch_warnings(action="ignore"):
            try:
                _kernels[key, *unseen] = compiler(keep)(function)
            except TypingError:  # it was not on disk, so `inner` is needed after all
                compilations["python"] += 1
                marked = [pytensor.In(each, mutable=each in lifted.generators) for each in inputs]
                scope["inner"] = _bare(pm.compile(marked, outputs(lifted), mode="NUMBA", on_unused_input="ignore"))
                _kernels[key, *unseen] = compiler(keep)(function)
    return _kernels[key, *unseen]


def _bare(function: Any) -> Any:
    """The numba function without PyTensor's own wrapper for caching, in which all its code would be compiled again."""
    wrapper = function.vm.jit_fn
    return wrapper.py_func.__globals__.get("jitable_func", wrapper)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), build
