"""The ODE solver: adaptive Dormand-Prince 5(4), and extrapolated linearly implicit Euler once a series proves stiff.

The solved vector is the state followed by its derivative in each direction. Only the state steers the step, so a solve
without derivatives gives the same states. Methods and the stiffness test are from Hairer and Wanner, Solving Ordinary
Differential Equations I and II. numba compiles this once, without its runtime, and `jit` keeps the code.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import cfunc, njit, types
from numba.core.typing import signature as signature_of
from numba.extending import intrinsic
from numba.np.arrayobj import np_cfarray

from bayeswf.arrays import Floats

MAX_STEPS = 20_000  # for each series, and 20 more for each of its points
STIFF_STEPS = 15  # that stability seems to limit, or that come after a quarter of all steps are spent
ORDER = 6  # of the extrapolation

_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_STATE, _NEXT, _ESTIMATE, _PEAK, _SPARE = 7, 8, 9, 10, 11  # rows of the work array, after the seven stages

_compiled = njit(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath={"contract"})


def _viewer(dtype: Any) -> Any:
    """`numba.carray` for an address and a shape. The original is an overload, which needs the runtime to return."""

    def typer(_: Any, address: Any, shape: Any) -> Any:
        pointer, array = types.CPointer(dtype), types.Array(dtype, len(shape), "C")

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = builder.inttoptr(args[0], context.get_value_type(pointer))
            return np_cfarray(context, builder, signature_of(array, pointer, signature.args[1]), [data, args[1]])

        return signature_of(array, types.int64, types.UniTuple(types.int64, len(shape))), build

    return intrinsic(typer)


_doubles, _longs = _viewer(types.float64), _viewer(types.int64)


@intrinsic
def _call(_: Any, address: Any, time: Any, state: Any, arguments: Any, result: Any) -> Any:
    """Call one of the functions that `ode.System` compiles."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = zip(signature.args[2:], args[2:], strict=True)
        values = [args[1], *(context.make_array(kind)(context, builder, value).data for kind, value in arrays)]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)
        return context.get_dummy_value()

    return types.void(address, types.float64, state, arguments, result), build


@_compiled
def _stage(rates: int, t: float, h: float, work: Floats, arguments: Floats, weights: tuple[float, ...]) -> None:
    """Each length of `weights` compiles to its own unrolled loop."""
    stage, share = len(weights), 0.0
    target = _NEXT if stage == 6 else _SPARE
    for i in range(work.shape[1]):
        slope = 0.0
        for earlier in range(stage):
            slope += weights[earlier] * work[earlier, i]
        work[target, i] = work[_STATE, i] + h * slope
    for weight in weights:
        share += weight
    _call(rates, t + share * h, work[target], arguments, work[stage])


@_compiled
def _explicit(rates: int, t: float, h: float, work: Floats, arguments: Floats, size: int) -> float:
    """One step from a known first stage. Returns the square of h times the dominant eigenvalue."""
    _stage(rates, t, h, work, arguments, (1 / 5,))
    _stage(rates, t, h, work, arguments, (3 / 40, 9 / 40))
    _stage(rates, t, h, work, arguments, (44 / 45, -56 / 15, 32 / 9))
    _stage(rates, t, h, work, arguments, (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729))
    _stage(rates, t, h, work, arguments, (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656))
    _stage(rates, t, h, work, arguments, (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84))
    change, distance = 0.0, 0.0
    for i in range(size):
        work[_ESTIMATE, i] = 0.0
        for stage in range(7):
            work[_ESTIMATE, i] += h * _ERROR[stage] * work[stage, i]
        change += (work[6, i] - work[5, i]) ** 2
        distance += (work[_NEXT, i] - work[_SPARE, i]) ** 2
    return h * h * change / distance


@_compiled
def _invert(jacobian: Floats, h: float, inverse: Floats) -> None:
    """Put the inverse of I - h J in the right half of `inverse`, by Gauss-Jordan elimination with row pivoting."""
    size = len(jacobian)
    for i in range(size):
        for j in range(size):
            inverse[i, j], inverse[i, size + j] = (i == j) - h * jacobian[i, j], i == j
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            pivot = i if abs(inverse[i, k]) > abs(inverse[pivot, k]) else pivot
        scale = 1 / inverse[pivot, k]
        for j in range(2 * size):
            inverse[pivot, j], inverse[k, j] = inverse[k, j], inverse[pivot, j] * scale
        for i in range(size):
            factor = inverse[i, k] if i != k else 0.0
            for j in range(2 * size):
                inverse[i, j] -= factor * inverse[k, j]


@_compiled
def _implicit(
    rates: int, t: float, h: float, work: Floats, arguments: Floats, jacobian: Floats, inverse: Floats
) -> None:
    """Cross h in 1, 2, ..., ORDER substeps and extrapolate. Rows 1 to ORDER of `work` hold the table."""
    size, length = len(jacobian), work.shape[1]
    for count in range(1, ORDER + 1):
        _invert(jacobian, h / count, inverse)
        for i in range(length):
            work[count, i] = work[_STATE, i]
        for substep in range(count):
            _call(rates, t + h * substep / count, work[count], arguments, work[_SPARE])
            for first in range(0, length, size):
                for i in range(size):
                    for j in range(size):
                        work[count, first + i] += h / count * inverse[i, size + j] * work[_SPARE, first + j]
        for row in range(count - 1, 0, -1):
            for i in range(length):
                work[row, i] = work[row + 1, i] + (work[row + 1, i] - work[row, i]) * row / (count - row)
    for i in range(length):
        work[_NEXT, i], work[_ESTIMATE, i] = work[1, i], work[1, i] - work[2, i]


@_compiled
def _error(work: Floats, size: int, tolerance: float) -> float:
    """The worst error over its allowance, which is relative until a state falls far below its own peak."""
    largest, worst = 1e-290, 0.0
    for i in range(size):
        largest = max(largest, work[_PEAK, i], abs(work[_NEXT, i]))
    for i in range(size):
        scale = max(abs(work[_STATE, i]), abs(work[_NEXT, i])) + 1e-4 * work[_PEAK, i] + 1e-12 * largest
        share = abs(work[_ESTIMATE, i]) / (tolerance * scale)
        worst = max(worst, share) if np.isfinite(share) and np.isfinite(scale) else np.inf
    return worst


@_compiled
def _advance(
    slots: Any, t: float, end: float, progress: Any, work: Floats, arguments: Floats, jacobian: Floats, inverse: Floats
) -> Any:
    """Step to `end`. `progress` is the next step's length, the steps left (negative on failure) and the stiff count."""
    h, left, stiff = progress
    rates, size, tolerance = slots[0], slots[2], _doubles(slots[7], (1,))[0]
    _call(rates, t, work[_STATE], arguments, work[0])
    while t < end and left >= 0:
        last = t + 1.01 * h >= end
        step, eigenvalue = end - t if last else h, 0.0
        if stiff < STIFF_STEPS:
            eigenvalue = _explicit(rates, t, step, work, arguments, size)
        else:
            _call(slots[1], t, work[_STATE], arguments, jacobian)
            _implicit(rates, t, step, work, arguments, jacobian, inverse)
        error = _error(work, size, tolerance)
        proposed = step * min(10.0, max(0.1, 0.9 * np.exp(-0.2 * np.log(error))))
        h, left = max(h, proposed) if last and error <= 1 else proposed, left - 1 if t + step > t else -1
        if error <= 1:
            t = end if last else t + step
            if stiff < STIFF_STEPS:
                stiff = stiff + 1 if eigenvalue > 1 or left < MAX_STEPS * 3 // 4 else max(0.0, stiff - 0.5)
            for i in range(work.shape[1]):
                work[_STATE, i], work[0, i] = work[_NEXT, i], work[6, i]
            for i in range(size):
                work[_PEAK, i] = max(work[_PEAK, i], abs(work[_STATE, i]))
    return h, left, stiff


@_compiled
def _solve_series(slots: Any, series: int, copy: int) -> int:
    """Returns 1 on failure, and leaves NaN from there on. A state at a point includes that point's dose."""
    size, count, directions, many, copies = slots[2], slots[3], slots[4], slots[5], slots[6]
    bounds, length = _longs(slots[9], (many + 1,)), size * (1 + directions)
    points = bounds[many]
    times, doses = _doubles(slots[11], (points,)), _doubles(slots[12], (points, size))
    states = _doubles(slots[14], (size, points, copies))
    slopes = _doubles(slots[15], (points, length - size))
    work = _doubles(slots[16], (_SPARE + 1, length))
    jacobian = _doubles(slots[16] + 8 * work.size, (size, size))
    inverse = _doubles(slots[16] + 8 * (work.size + size * size), (size, 2 * size))
    arguments = _doubles(slots[16] + 8 * (work.size + 3 * size * size), (count,))
    for k in range(count):
        arguments[k] = _doubles(slots[13], (count, many, copies))[k, series, copy]
    for i in range(size):
        work[_STATE, i], work[_PEAK, i] = arguments[i], abs(arguments[i])
        for d in range(directions):
            work[_STATE, (d + 1) * size + i] = _longs(slots[8], (directions,))[d] == i
    t = _doubles(slots[10], (many,))[series]
    progress = (times[bounds[series + 1] - 1] - t) / 100, MAX_STEPS + 20 * (bounds[series + 1] - bounds[series]), 0.0
    for point in range(bounds[series], bounds[series + 1]):
        progress, t = _advance(slots, t, times[point], progress, work, arguments, jacobian, inverse), times[point]
        for i in range(size):
            work[_STATE, i] += doses[point, i]
            states[i, point, copy] = work[_STATE, i] if progress[1] >= 0 else np.nan
        for i in range(size, length):
            slopes[point, i - size] = work[_STATE, i]
    return progress[1] < 0


def _solve(address: int) -> int:
    slots = _longs(address, (18,))
    for series in range(slots[5]):
        for copy in range(slots[6]):
            _longs(slots[17], (1,))[0] += _solve_series(slots, series, copy)
    return 0


def llvm_source() -> str:
    """`int solve(slots)`, for the slots of `ode.System`. numba's own wrapper, which would call Python, is left out."""
    import llvmlite.binding as llvm

    compiled = cfunc(types.int64(types.int64), _nrt=False, error_model="numpy")(_solve)
    module, inner = llvm.parse_assembly(compiled.inspect_llvm()), compiled.native_name.removeprefix("cfunc.")
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration:
            symbol.linkage = "internal"
    entry = f"""
define i64 @solve(i64 %slots) {{
  %result = alloca i64
  %exception = alloca ptr
  %status = call i32 @"{inner}"(ptr %result, ptr %exception, i64 %slots)
  ret i64 0
}}"""
    return str(module) + entry
