"""What lets numba compile functions that need neither Python nor numba's runtime, so that `jit` can keep their code.

`_nrt` is a private option of numba's, and the reason for the upper bound on its version in pyproject.toml.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import cfunc, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

compiled = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath={"contract"}, **_OPTIONS)


def _viewer(dtype: Any) -> Any:
    """`numba.carray` for an address and a shape. The original is an overload, which needs the runtime to return."""

    def typer(_: Any, address: Any, shape: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            array = cgutils.create_struct_proxy(signature.return_type)(context, builder)
            array.data, array.shape = builder.inttoptr(args[0], array.data.type), args[1]
            array.itemsize, array.nitems = (context.get_constant(types.intp, n) for n in (dtype.bitwidth // 8, 1))
            strides: list[Any] = []
            for length in reversed(cgutils.unpack_tuple(builder, args[1])):
                strides.insert(0, builder.mul(array.nitems, array.itemsize))
                array.nitems = builder.mul(array.nitems, length)
            array.strides = cgutils.pack_array(builder, strides)
            return array._getvalue()

        return types.Array(dtype, len(shape), "C")(types.int64, types.UniTuple(types.int64, len(shape))), build

    return intrinsic(typer)


doubles, longs = _viewer(types.float64), _viewer(types.int64)


@intrinsic
def call(_: Any, address: Any, time: Any, state: Any, arguments: Any, result: Any) -> Any:
    """Call one of the functions that `System` compiles."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [args[1]]
        for kind, array in zip(signature.args[2:], args[2:], strict=True):
            values.append(cgutils.create_struct_proxy(kind)(context, builder, array).data)
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)
        return context.get_dummy_value()

    return types.void(address, types.float64, state, arguments, result), build


def llvm_source(function: Callable[[int], int]) -> str:
    """A module whose `int solve(address)` is this function. numba's wrapper, which would call Python, is left out."""
    wrapped = cfunc(types.int64(types.int64), **_OPTIONS)(function)
    module, inner = llvm.parse_assembly(wrapped.inspect_llvm()), wrapped.native_name.removeprefix("cfunc.")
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
