"""A long loop of a kernel in chunks, which threads that would otherwise be idle take a share of.

The chunks depend on the data alone. Each has sums of its own, and those are added in the chunks' order, so no number
depends on how many threads there are or on which took what.
"""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum, auto
from functools import cache

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Value, Writer
from bayeswf.compiler.entry import Slots
from bayeswf.compiler.instructions import INT
from bayeswf.core.arrays import Ints

PASS = ir.FunctionType(DOUBLE, [POINTER] * 5)  # a loop's slots, position, gradient, values, adjoints; gives its term
CHUNKED = ir.FunctionType(DOUBLE, [POINTER] * 6)  # the slots of `chunked`, a pass, and that pass's last four arguments

LEAST_ROWS = 25_000  # of a chunk, which then takes longer than waking a thread does
MOST_CHUNKS = 32
ROWS_A_SUM = 2  # a chunk has so many rows for each sum that it keeps, or adding those up would outweigh the gain
CACHE_LINE = 16  # in doubles; the sums of two chunks lie so far apart, or their threads would take turns at them
TRIES = 5_000  # at a lock before sleeping on it: about a tenth of a millisecond, or the gap between two gradients

_WORK = ir.FunctionType(ir.VoidType(), [POINTER])
_ACQUIRE, _RELEASE = ir.FunctionType(INT, [POINTER, INT]), ir.FunctionType(ir.VoidType(), [POINTER])
_crew: ContextVar["Crew | None"] = ContextVar("crew", default=None)


class _JobSlot(IntEnum):
    COUNT = 0
    CHUNKS = auto()  # the address of each one's slots
    SUMS = auto()  # for each chunk, its adjoints and then its term
    SIZE = auto()  # of the adjoints
    STRIDE = auto()
    CREW = auto()
    NEXT = auto()  # the first chunk that no thread has taken. This and the rest are written at each call
    PASS = auto()
    VALUES = auto()


class _CrewSlot(IntEnum):
    HELPERS = 0  # how many have been started
    SPARE = auto()  # the address of how many may be used just now
    LOCKS = auto()  # for each helper, one that lets it go and one that says it is done
    ACQUIRE = auto()
    RELEASE = auto()
    JOB = auto()  # what the helpers are to work on, or 0 once they are to end


def chunk_count(rows: int, sums: int) -> int:
    return max(1, min(rows // max(LEAST_ROWS, ROWS_A_SUM * sums), MOST_CHUNKS))


def chunked(chunks: Sequence[Slots], size: int) -> tuple[int, Slots]:
    """The address and first argument of a `CHUNKED` function, for a pass that adds to `size` adjoints.

    It is helped by the crew of the thread that calls this, for as long as there is one.
    """
    crew, stride = _crew.get() or Crew(0, np.zeros(1, dtype=np.int64)), size + CACHE_LINE
    crew.hire(len(chunks) - 1)
    slots = Slots.named(
        {
            _JobSlot.COUNT: len(chunks),
            _JobSlot.CHUNKS: Slots(chunks),
            _JobSlot.SUMS: np.zeros((len(chunks), stride)),
            _JobSlot.SIZE: size,
            _JobSlot.STRIDE: stride,
            _JobSlot.CREW: crew.slots,
            **dict.fromkeys([_JobSlot.NEXT, _JobSlot.PASS, _JobSlot.VALUES], 0),
        }
    )
    return _address("chunked"), slots


class Crew:
    """Up to `most` threads that help one other. `spare[0]` says how many of them may, and can change at any time.

    They wait on CPython's own locks, which every platform has and which need no hold on the interpreter.
    """

    def __init__(self, most: int, spare: Ints) -> None:
        self._threads: list[threading.Thread] = []
        self._locks = np.zeros((most, 2), dtype=np.int64)
        self.slots = Slots.named(
            {
                _CrewSlot.HELPERS: 0,
                _CrewSlot.SPARE: spare,
                _CrewSlot.LOCKS: self._locks,
                _CrewSlot.ACQUIRE: _python("PyThread_acquire_lock"),
                _CrewSlot.RELEASE: _python("PyThread_release_lock"),
                _CrewSlot.JOB: 0,
            }
        )

    @contextmanager
    def at_hand(self) -> Iterator[None]:
        """For the kernels that this thread makes meanwhile. None of them may be running when it ends."""
        token = _crew.set(self)
        try:
            yield
        finally:
            _crew.reset(token)
            self._dismiss()

    def hire(self, count: int) -> None:
        for locks in self._locks[len(self._threads) : count]:
            locks[:] = _held_lock(), _held_lock()
            serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(_address("serve"))
            thread = threading.Thread(target=serve, args=(self.slots.address, locks.ctypes.data), daemon=True)
            thread.start()
            self._threads.append(thread)
            self.slots.array[_CrewSlot.HELPERS] = len(self._threads)

    def _dismiss(self) -> None:
        self.slots.array[[_CrewSlot.HELPERS, _CrewSlot.JOB]] = 0
        for thread, (go, done) in zip(self._threads, self._locks.tolist(), strict=False):
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_python("PyThread_release_lock"))(go)
            thread.join()
            for lock in (go, done):
                ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_python("PyThread_free_lock"))(lock)
        self._threads.clear()


def _python(function: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value or 0


def _held_lock() -> int:
    lock = int(ctypes.CFUNCTYPE(ctypes.c_void_p)(_python("PyThread_allocate_lock"))())
    ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(_python("PyThread_acquire_lock"))(lock, 1)
    return lock


@cache
def _address(function: str) -> int:
    return jit.load("chunks", "", _source).address(function)


def _source() -> str:
    module = ir.Module()
    work = Writer(module, "work", _WORK)
    _write_work(work)
    _write_serve(Writer(module, "serve", ir.FunctionType(ir.VoidType(), [POINTER] * 2)), work.function)
    _write_chunked(Writer(module, "chunked", CHUNKED), work.function)
    return str(module)


@contextmanager
def _until_return(out: Writer) -> Iterator[None]:
    again = out.function.append_basic_block()
    out.builder.branch(again)
    out.builder.position_at_end(again)
    yield
    out.builder.branch(again)


def _write_work(out: Writer) -> None:
    """Take chunks until none is left. A pass with no output reads neither the position nor the gradient."""
    out.keep_small()
    builder, (job,) = out.builder, out.function.args
    size, unused = out.read(job, _JobSlot.SIZE, LONG), POINTER(None)
    with _until_return(out):
        chunk = builder.atomic_rmw("add", out.cell(job, _JobSlot.NEXT, LONG), LONG(1), "seq_cst")
        with builder.if_then(builder.icmp_signed(">=", chunk, out.read(job, _JobSlot.COUNT, LONG))):
            builder.ret_void()
        sums = _sums_of(out, job, chunk)
        out.fill(sums, size)
        slots = out.read(out.read(job, _JobSlot.CHUNKS, POINTER), chunk, POINTER)
        arguments = [slots, unused, unused, out.read(job, _JobSlot.VALUES, POINTER), sums]
        out.write(sums, size, out.call_at(out.read(job, _JobSlot.PASS, LONG), PASS, arguments))


def _write_serve(out: Writer, work: ir.Function) -> None:
    builder, (crew, locks) = out.builder, out.function.args
    with _until_return(out):
        _acquire(out, crew, out.read(locks, 0, POINTER))
        with builder.if_then(builder.icmp_signed("==", out.read(crew, _CrewSlot.JOB, LONG), LONG(0))):
            builder.ret_void()
        builder.call(work, [out.read(crew, _CrewSlot.JOB, POINTER)])
        _release(out, crew, out.read(locks, 1, POINTER))


def _write_chunked(out: Writer, work: ir.Function) -> None:
    builder, (job, function, _, _, values, adjoints) = out.builder, out.function.args
    crew, size = out.read(job, _JobSlot.CREW, POINTER), out.read(job, _JobSlot.SIZE, LONG)
    out.write(job, _JobSlot.NEXT, LONG(0))
    out.write(job, _JobSlot.PASS, function)
    out.write(job, _JobSlot.VALUES, values)
    out.write(crew, _CrewSlot.JOB, job)
    spare = builder.load_atomic(out.read(crew, _CrewSlot.SPARE, POINTER), "monotonic", 8, typ=LONG)
    started, locks = out.read(crew, _CrewSlot.HELPERS, LONG), out.read(crew, _CrewSlot.LOCKS, POINTER)
    helpers = builder.select(builder.icmp_signed("<", spare, started), spare, started)
    with out.loop(helpers) as helper:
        _release(out, crew, out.read(locks, builder.mul(helper, LONG(2)), POINTER))
    builder.call(work, [job])
    with out.loop(helpers) as helper:
        own = out.cell(locks, builder.mul(helper, LONG(2)), POINTER)
        called_off = _took(out, crew, out.read(own, 0, POINTER), wait=False)  # its core was busy, so it never began
        with builder.if_then(builder.not_(called_off)):
            _acquire(out, crew, out.read(own, 1, POINTER))
    total = out.accumulator()
    with out.loop(out.read(job, _JobSlot.COUNT, LONG)) as chunk:
        sums = _sums_of(out, job, chunk)
        out.add_to(total, out.read(sums, size))
        with out.loop(size) as index:
            out.add_to(out.cell(adjoints, index), out.read(sums, index))
    builder.ret(out.read(total, 0))


def _sums_of(out: Writer, job: Value, chunk: Value) -> Value:
    start = out.builder.mul(chunk, out.read(job, _JobSlot.STRIDE, LONG))
    return out.cell(out.read(job, _JobSlot.SUMS, POINTER), start)


def _acquire(out: Writer, crew: Value, lock: Value) -> None:
    """A thread that sleeps is slow to wake, and is often woken on the core of the one that it is to help."""
    builder, acquired = out.builder, out.function.append_basic_block()
    with out.loop(LONG(TRIES)), builder.if_then(_took(out, crew, lock, wait=False)):
        builder.branch(acquired)
    _took(out, crew, lock, wait=True)
    builder.branch(acquired)
    builder.position_at_end(acquired)


def _took(out: Writer, crew: Value, lock: Value, wait: bool) -> Value:
    status = out.call_at(out.read(crew, _CrewSlot.ACQUIRE, LONG), _ACQUIRE, [lock, INT(int(wait))])
    return out.builder.icmp_signed("!=", status, INT(0))


def _release(out: Writer, crew: Value, lock: Value) -> None:
    out.call_at(out.read(crew, _CrewSlot.RELEASE, LONG), _RELEASE, [lock])
