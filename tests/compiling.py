"""Scalar graphs run by each back end, on a table of points."""

import ctypes

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit, simd
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Writer
from bayeswf.compiler.graph import Depends, leaf
from bayeswf.compiler.interpret import run
from bayeswf.store.cache import digest


def inputs(count):
    return [leaf("input", k, Depends.ROW | Depends.UNKNOWN) for k in range(count)]


def by_numpy(roots, points):
    """Roots by points, from inputs by points."""
    values = run(roots, lambda node: points[node.tag][:, None])
    return np.array([np.broadcast_to(value[:, 0], points.shape[1]) for value in values])


def by_llvm(roots, points, lanes=simd.LANES):
    """As `by_numpy`, in vectors as a likelihood is compiled, or with one lane as a prior is."""
    kind, count = simd.DOUBLES if lanes > 1 else DOUBLE, points.shape[1]
    out = Writer(ir.Module(), "apply", ir.FunctionType(ir.VoidType(), [POINTER, POINTER, LONG]))
    source, target, steps = out.function.args
    with out.loop(steps) as index:

        def cell(base, row):
            return out.cell(base, out.builder.add(out.builder.mul(steps, LONG(row)), index), kind)

        for k, node in enumerate(inputs(len(points))):
            out.values[node] = out.builder.load(cell(source, k), align=8, typ=kind)
        for k, value in enumerate(out.compute(roots)):
            out.builder.store(out.spread(value) if lanes > 1 else value, cell(target, k), align=8)
    out.builder.ret_void()
    padded = np.ascontiguousarray(np.pad(points, ((0, 0), (0, -count % lanes)), "edge"))
    results = np.empty((len(roots), padded.shape[1]))
    library = jit.load("test", digest(lanes, len(points), *(root.key for root in roots)), lambda: str(out.module))
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(library.address("apply"))
    function(padded.ctypes.data, results.ctypes.data, padded.shape[1] // lanes)
    return results[:, :count]
