"""LLVM modules as machine code: compiled once, kept in the cache, and loaded into this process."""

import ctypes
import os
import threading
from collections import Counter
from collections.abc import Callable
from functools import cache
from types import ModuleType

import llvmlite.binding as llvm
import numpy as np

from bayeswf.core.records import record
from bayeswf.store.cache import Cache, as_array, digest

SCIPY = "scipy_"  # the prefix of symbols that scipy.special supplies
compilations: Counter[str] = Counter()  # by kind of module, in this process
_loaded: dict[str, "Library"] = {}
_lock = threading.RLock()


@record
class Library:
    engine: llvm.ExecutionEngine

    def address(self, function: str) -> int:
        return int(self.engine.get_function_address(function))


@cache
def _processor() -> tuple[str, str, str]:
    """The target's triple, name and features: this processor's, unless numba's two variables name another."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name else llvm.get_host_cpu_features().flatten())
    return llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features


def _machine() -> llvm.TargetMachine:
    triple, name, features = _processor()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(name, features, opt=2, codemodel="jitdefault", jit=True)


def load(kind: str, key: str, source: Callable[[], str]) -> Library:
    """The module whose IR `source` gives. It is called only if the cache has none for this key and processor."""
    with _lock:
        key = digest(kind, key, _processor())
        if key not in _loaded:
            compiled = Cache().fetch("kernels", key, lambda: _compile(kind, source()))
            for symbol in compiled["symbols"].tolist():
                llvm.add_symbol(symbol, _scipy_address(symbol.removeprefix(SCIPY)))
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(compiled["code"].tobytes()))
            engine.finalize_object()
            _loaded[key] = Library(engine)
        return _loaded[key]


def _compile(kind: str, source: str) -> dict[str, np.ndarray]:
    compilations[kind] += 1
    machine, module = _machine(), llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    symbols = [function.name for function in module.functions if function.name.startswith(SCIPY)]
    return {"code": as_array(machine.emit_object(module)), "symbols": np.array(symbols, dtype=str)}


def _scipy_address(name: str) -> int:
    from scipy.special import cython_special

    return exported(cython_special, name, b"double (int")


def exported(module: ModuleType, name: str, begins: bytes) -> int:
    """The address of a function of one of SciPy's Cython modules, whose signature so `begins` but for its doubles.

    `__pyx_capi__` is private to Cython, and the reason for the upper bound on SciPy in pyproject.toml.
    """
    python = ctypes.pythonapi
    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", python))
    for symbol, capsule in module.__pyx_capi__.items():
        signature = signature_of(capsule)
        plain = symbol.removeprefix("__pyx_fuse_").lstrip("0123456789_")
        if plain == name and signature.replace(b"double, ", b"").startswith(begins):
            return int(pointer_of(capsule, signature))
    raise LookupError(f"{module.__name__} has no {name} for doubles")
