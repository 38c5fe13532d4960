"""One step of the ODE solver: Dormand-Prince 5(4), or extrapolated linearly implicit Euler.

Both methods and the stiffness test are from Hairer and Wanner, Solving Ordinary Differential Equations I and II.
"""

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.models.statements.ode.native import call, compiled
from bayeswf.models.statements.ode.solver_layout import ESTIMATE, LAST, NEXT, SPARE, STATE

ORDER = 6  # of the extrapolation; its table fills the rows of the explicit method's stages
# The weights of the stages in the difference between Dormand and Prince's results of order 5 and 4.
_ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])


@compiled
def _stage(rates: int, t: float, h: float, work: Floats, arguments: Floats, weights: tuple[float, ...]) -> None:
    """Each length of `weights` compiles to its own unrolled loop."""
    stage, share = len(weights), 0.0
    target = NEXT if stage == LAST else SPARE
    for i in range(work.shape[1]):
        slope = 0.0
        for earlier in range(stage):
            slope += weights[earlier] * work[earlier, i]
        work[target, i] = work[STATE, i] + h * slope
    for weight in weights:
        share += weight
    call(rates, t + share * h, work[target], arguments, work[stage])


@compiled
def explicit(rates: int, t: float, h: float, work: Floats, arguments: Floats, size: int) -> float:
    """One step from a known first stage. Returns the square of h times the dominant eigenvalue."""
    _stage(rates, t, h, work, arguments, (1 / 5,))
    _stage(rates, t, h, work, arguments, (3 / 40, 9 / 40))
    _stage(rates, t, h, work, arguments, (44 / 45, -56 / 15, 32 / 9))
    _stage(rates, t, h, work, arguments, (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729))
    _stage(rates, t, h, work, arguments, (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656))
    _stage(rates, t, h, work, arguments, (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84))
    change, distance = 0.0, 0.0
    for i in range(size):
        work[ESTIMATE, i] = 0.0
        for stage in range(LAST + 1):
            work[ESTIMATE, i] += h * _ERROR[stage] * work[stage, i]
        change += (work[LAST, i] - work[LAST - 1, i]) ** 2
        distance += (work[NEXT, i] - work[SPARE, i]) ** 2
    return h * h * change / distance


@compiled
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


@compiled
def implicit(
    rates: int, t: float, h: float, work: Floats, arguments: Floats, jacobian: Floats, inverse: Floats
) -> None:
    """Cross h in 1, 2, ..., ORDER substeps and extrapolate. Rows 1 to ORDER of `work` hold the table."""
    size, length = len(jacobian), work.shape[1]
    for count in range(1, ORDER + 1):
        _invert(jacobian, h / count, inverse)
        for i in range(length):
            work[count, i] = work[STATE, i]
        for substep in range(count):
            call(rates, t + h * substep / count, work[count], arguments, work[SPARE])
            for first in range(0, length, size):
                for i in range(size):
                    for j in range(size):
                        work[count, first + i] += h / count * inverse[i, size + j] * work[SPARE, first + j]
        for row in range(count - 1, 0, -1):
            for i in range(length):
                work[row, i] = work[row + 1, i] + (work[row + 1, i] - work[row, i]) * row / (count - row)
    for i in range(length):
        work[NEXT, i], work[ESTIMATE, i] = work[1, i], work[1, i] - work[2, i]
