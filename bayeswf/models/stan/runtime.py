"""stanli, through BridgeStan's C interface: a program on its data, called for many points with no Python between."""

import ctypes
import json
import re
import threading
import warnings
import weakref
from collections.abc import Mapping
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from types import ModuleType

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DENSITY, LONG, POINTER, Writer
from bayeswf.compiler.entry import Entry, Slots
from bayeswf.compiler.instructions import DOUBLE, INT
from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.errors import InputError, Place

type Data = Mapping[str, object]

_BOOL = ir.IntType(32)  # a C bool, widened as the calling conventions ask
_GRADIENT = ir.FunctionType(INT, [POINTER, _BOOL, _BOOL, POINTER, POINTER, POINTER, POINTER])
_CONSTRAIN = ir.FunctionType(INT, [POINTER, _BOOL, _BOOL, POINTER, POINTER, POINTER, POINTER])
_HANDLE, _TEXT, _FLAG = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_bool
_SIGNATURES = {
    "bs_model_construct": (_HANDLE, [_TEXT, ctypes.c_uint, _HANDLE]),
    "bs_model_destruct": (None, [_HANDLE]),
    "bs_free_error_msg": (None, [_HANDLE]),
    "bs_param_names": (_TEXT, [_HANDLE, _FLAG, _FLAG]),
    "bs_param_unc_names": (_TEXT, [_HANDLE]),
    "bs_param_unconstrain": (ctypes.c_int, [_HANDLE] * 4),
    "bs_param_constrain": (ctypes.c_int, [_HANDLE, _FLAG, _FLAG, *[_HANDLE] * 4]),
    "bs_log_density": (ctypes.c_int, [_HANDLE, _FLAG, _FLAG, *[_HANDLE] * 3]),
    "bs_rng_construct": (_HANDLE, [ctypes.c_uint, _HANDLE]),
    "bs_rng_destruct": (None, [_HANDLE]),
    "bs_set_print_callback": (ctypes.c_int, [_HANDLE, _HANDLE]),
}
_compiling = threading.Lock()  # Stan's compiler runs one program at a time


class StanError(Exception):
    """What Stan said, in its own words."""


class _Slot(IntEnum):
    """What the compiled functions read. The density needs only the first two."""

    FUNCTION = 0
    MODEL = 1
    RNG = 2
    COUNT = 3
    SIZE = 4
    POINTS = 5
    WHOLE = 6
    WIDTH = 7
    WANTED = 8
    VALUES = 9
    TRANSFORMED = 10


def require_stanli(place: Place | None = None) -> ModuleType:
    try:
        import stanli
    except ImportError:
        raise InputError("A stan: model needs stanli. In bayeswf's clone, run: pip install '.[stan]'", place) from None
    return stanli


@cache
def _library() -> ctypes.CDLL:
    """The path of the library is private to stanli. What a program prints is dropped, as it would spoil our output."""
    library = ctypes.CDLL(str(require_stanli()._runtime_lib_path()))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    library.bs_set_print_callback(_compiled("ignore"), None)
    return library


def build_id() -> str:
    return str(require_stanli().build_id())


@lru_cache(maxsize=256)
def compile_program(text: str) -> str:
    """Stan's intermediate form, from which an instance is quickly made."""
    try:
        with _compiling:
            return str(require_stanli().stan_to_mir(text))
    except RuntimeError as error:
        raise StanError(str(error)) from None


def compiles(text: str) -> bool:
    try:
        compile_program(text)
    except StanError:
        return False
    return True


def why_nothing_is_generated(text: str, data: Data) -> str:
    """stanli drops all that a program generates if it cannot run a part, and says so only in its Python interface."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        require_stanli().Model(mir=compile_program(text), data=data)
    reasons = (re.search(r"write_array: (.*?)\), so transformed", str(each.message), re.DOTALL) for each in said)
    return next((reason[1] for reason in reasons if reason), "")


def _address(function: str) -> int:
    return ctypes.cast(getattr(_library(), function), ctypes.c_void_p).value or 0


def _message(error: ctypes.c_void_p) -> str:
    text = ctypes.string_at(error).decode(errors="replace") if error else ""
    _library().bs_free_error_msg(error)
    return text.strip()


def _names(listed: bytes) -> list[str]:
    """`beta.2.1` as `beta[2,1]`."""
    names = listed.decode().split(",") if listed else []
    return [re.sub(r"((?:\.\d+)+)$", lambda index: f"[{index[1][1:].replace('.', ',')}]", name) for name in names]


class Instance:
    """A program on its data. Any number of threads may call it. A `position` is coordinates by points."""

    def __init__(self, text: str, data: Data) -> None:
        manifest = {"build_id": build_id(), "mir": compile_program(text), "name": "model"}
        document = json.dumps({**data, "__stanli": manifest}, default=lambda array: array.tolist())
        library, error = _library(), ctypes.c_void_p()
        self._model = library.bs_model_construct(document.encode(), 1, ctypes.byref(error))
        if not self._model:
            raise StanError(_message(error))
        weakref.finalize(self, library.bs_model_destruct, self._model).atexit = False
        self.coordinates = _names(library.bs_param_unc_names(self._model))
        self.size = len(self.coordinates)

    def names(self, transformed: bool = False, generated: bool = False) -> list[str]:
        return _names(_library().bs_param_names(self._model, transformed, generated))

    @cached_property
    def _outputs(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for at, name in enumerate(self.names(generated=True)):
            found.setdefault(name.partition("[")[0], []).append(at)
        return found

    def elements(self, variable: str) -> Ints:
        """Where a parameter or a generated quantity stands in `names(generated=True)`."""
        return np.array(self._outputs.get(variable, []), dtype=np.int64)

    def entry(self) -> Entry:
        slots = Slots([_address("bs_log_density_gradient"), self._model])
        return Entry(self.size, _compiled("density"), slots.address, (slots, self))

    def log_density(self, position: Floats) -> Floats:
        return self.entry().evaluate(position, gradients=False)[0]

    def generate(self, position: Floats, elements: Ints, seed: int = 0, transformed: bool = False) -> Floats:
        """These elements of `names(transformed, generated=True)` by points; NaN at a point that Stan rejects."""
        library, width = _library(), self._width if transformed else sum(map(len, self._outputs.values()))
        if len(position) != self.size or (len(elements) and not 0 <= elements.min() <= elements.max() < width):
            raise IndexError("the position or the elements do not fit this instance")
        values = np.full((position.shape[1], len(elements)), np.nan)
        rng = library.bs_rng_construct(seed % 2**32, None)
        for block in blocks(len(values), self.size):
            points = np.ascontiguousarray(position[:, block].T, dtype=np.float64)
            slots = Slots.named(
                {
                    _Slot.FUNCTION: _address("bs_param_constrain"),
                    _Slot.MODEL: self._model,
                    _Slot.RNG: rng,
                    _Slot.COUNT: len(points),
                    _Slot.SIZE: self.size,
                    _Slot.POINTS: points,
                    _Slot.WHOLE: np.empty(width),
                    _Slot.WIDTH: len(elements),
                    _Slot.WANTED: np.ascontiguousarray(elements, dtype=np.int64),
                    _Slot.VALUES: values[block],
                    _Slot.TRANSFORMED: int(transformed),
                }
            )
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_compiled("generate"))(slots.address)
        library.bs_rng_destruct(rng)
        return np.ascontiguousarray(values.T)

    @cached_property
    def _width(self) -> int:
        return len(self.names(transformed=True, generated=True))

    def unconstrain(self, values: Floats) -> Floats:
        """From the parameters, as `names()` by points. NaN for a point that has rounded onto a bound."""
        if len(values) != len(self.names()):
            raise IndexError("the values do not fit this instance")
        points, position = np.ascontiguousarray(values.T), np.empty((values.shape[1], self.size))
        for point, free in zip(points, position, strict=True):
            if _library().bs_param_unconstrain(self._model, point.ctypes.data, free.ctypes.data, None):
                free[:] = np.nan
        return position.T

    def complaint(self, point: Floats) -> str:
        """Why Stan rejects this point, in the density or in the generated quantities, if it does."""
        library, error, free = _library(), ctypes.c_void_p(), np.ascontiguousarray(point)
        values, rng = np.empty(self._width + 1), library.bs_rng_construct(0, None)
        pointers = free.ctypes.data, values.ctypes.data
        if not library.bs_log_density(self._model, True, True, *pointers, ctypes.byref(error)):
            library.bs_param_constrain(self._model, True, True, *pointers, rng, ctypes.byref(error))
        library.bs_rng_destruct(rng)
        return _message(error)


@cache
def _compiled(function: str) -> int:
    return jit.load("stan", "", _source).address(function)


def _source() -> str:
    module = ir.Module()
    _write_density(Writer(module, "density", DENSITY))
    _write_generate(Writer(module, "generate", ir.FunctionType(ir.VoidType(), [POINTER])))
    Writer(module, "ignore", ir.FunctionType(ir.VoidType(), [POINTER, LONG])).builder.ret_void()
    return str(module)


def _write_density(out: Writer) -> None:
    """A point that Stan rejects has no density, and the sampler steps back from it."""
    builder, (size, position, gradient, logp, slots) = out.builder, out.function.args
    function, model = out.read(slots, _Slot.FUNCTION, LONG), out.read(slots, _Slot.MODEL, POINTER)
    status = out.call_at(function, _GRADIENT, [model, _BOOL(1), _BOOL(1), position, logp, gradient, POINTER(None)])
    rejected = builder.icmp_signed("!=", status, INT(0))
    with builder.if_then(rejected):
        out.write(logp, 0, DOUBLE(-np.inf))
        out.fill(gradient, size)
    builder.ret(builder.zext(rejected, LONG))


def _write_generate(out: Writer) -> None:
    builder, (slots,) = out.builder, out.function.args
    function, count, size, width = (
        out.read(slots, slot, LONG) for slot in (_Slot.FUNCTION, _Slot.COUNT, _Slot.SIZE, _Slot.WIDTH)
    )
    model, rng, points, whole, wanted, values = (
        out.read(slots, slot, POINTER)
        for slot in (_Slot.MODEL, _Slot.RNG, _Slot.POINTS, _Slot.WHOLE, _Slot.WANTED, _Slot.VALUES)
    )
    transformed = builder.trunc(out.read(slots, _Slot.TRANSFORMED, LONG), _BOOL)
    with out.loop(count) as index:
        point, row = out.cell(points, builder.mul(index, size)), out.cell(values, builder.mul(index, width))
        status = out.call_at(function, _CONSTRAIN, [model, transformed, _BOOL(1), point, whole, rng, POINTER(None)])
        with builder.if_then(builder.icmp_signed("==", status, INT(0))):
            out.fill(row, width, lambda at: out.read(whole, out.read(wanted, at, LONG)))
    builder.ret_void()
