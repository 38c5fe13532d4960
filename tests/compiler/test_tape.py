"""A tape's products and their adjoints, against NumPy."""

import ctypes

import numpy as np
import pytest

from bayeswf.compiler.tape import Tape, routines


@pytest.mark.parametrize("sources", [2, 100])
def test_products_are_right_however_often_they_repeat(sources):
    rng, tape = np.random.default_rng(0), Tape(sources)
    first, second = rng.integers(sources, size=(2, 500))
    targets, weights, outputs = rng.integers(7, size=500), rng.normal(size=500), tape.cells(7)
    tape.add(outputs[targets], weights, first, second)
    x, seeds = rng.normal(size=sources), rng.normal(size=7)
    values, adjoints = np.zeros((2, tape.size))
    values[:sources], adjoints[outputs] = x, seeds
    slots = tape.slots(values, adjoints)
    for routine in routines():
        ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(routine)(slots.address)
    np.testing.assert_allclose(values[outputs], np.bincount(targets, weights * x[first] * x[second]))
    pulls = weights * seeds[targets]
    slopes = np.bincount(first, pulls * x[second], sources) + np.bincount(second, pulls * x[first], sources)
    np.testing.assert_allclose(adjoints[:sources], slopes)
