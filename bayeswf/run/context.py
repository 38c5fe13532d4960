"""The services of a run: `Context` on threads, the cache and, if asked, a cluster."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from typing import Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from bayeswf.core.arrays import Ints
from bayeswf.core.cores import available_cores
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import Encoding, Sampling
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import AlreadyFitted, Fittable
from bayeswf.inference.executor import Executor, Task
from bayeswf.inference.samplers import sample
from bayeswf.inference.threads import Cores, Pool, Stopped
from bayeswf.store.cache import Arrays, Cache, as_array, digest, size_bound


@record
class Progress:
    """How far a step has come. With a `total` of 0, the label is a note for the user.

    A `minor` step is one of many within another, and is worth showing only if it lasts.
    """

    label: str
    done: int
    total: int
    minor: bool = False


_adapters: dict[object, TypeAdapter] = {}


def _adapter[R](kind: type[R]) -> TypeAdapter[R]:
    if kind not in _adapters:  # making one takes longer than most uses of it
        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]


class Local:
    """`Executor` on this machine, where the chains of all fits share `width` threads."""

    def __init__(self, width: int, progress: Callable[[Progress], None]) -> None:
        self.width = width
        self._cores = Cores(Pool(width), threading.Event())
        self._progress = progress

    def sample(self, task: Task) -> Chains:
        def report(doing: str, done: int, chains: int) -> None:
            self._progress(Progress(f"{task.model.name}, {task.label}: {doing}, chains", done, chains, minor=True))

        return sample(task.density, task.sampling, task.seed, self._cores, report)

    def close(self) -> None:
        self._cores.stop.set()
        self._cores.pool.shutdown(wait=False, cancel_futures=True)


class RunContext:
    """With `reuse` false, stored fits and scores are replaced and never read; compiled code is still reused."""

    def __init__(
        self,
        seed: int,
        jobs: int | None = None,
        reuse: bool = True,
        scheduler: str | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        size_bound()  # refuses a bad setting now, and not after the first fit
        self.seed, self.reuse = seed, reuse
        self.jobs = jobs or available_cores()
        self.cache = Cache()
        self._progress = progress or (lambda _: None)
        self._thread = threading.local()
        self._turns = threading.Semaphore(self.jobs)
        self._closed = False
        self._executor = Local(self.jobs, self._progress) if scheduler is None else self._cluster(scheduler)

    def _cluster(self, address: str) -> Executor:
        if find_spec("distributed") is None:
            remedy = 'Install bayeswf with its dask extra (pip install ".[dask]"), here and on every worker.'
            raise InputError("--scheduler needs Dask, which is not installed.", remedy=remedy)
        from bayeswf.inference.cluster.client import Cluster

        note = cache(lambda text: self._progress(Progress(text, 0, 0)))
        return Cluster(address, Local(self.jobs, self._progress), self._idle, note)

    @property
    def _in_map(self) -> bool:
        return getattr(self._thread, "busy", False)

    @contextmanager
    def _idle(self) -> Iterator[None]:
        """Only `jobs` of the threads compute at once. One that waits for a cluster gives up its turn."""
        if self._in_map:
            self._turns.release()
        try:
            yield
        finally:
            if self._in_map:
                self._turns.acquire()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._executor.close()
        self.cache.trim_if_written()

    def _stored(self, kind: str, key: str) -> Arrays | None:
        return self.cache.get(kind, key) if self.reuse else None

    def fit(
        self, model: Model, rows: Ints, label: str, encoding: Encoding | None = None, sampling: Sampling | None = None
    ) -> Posterior:
        if isinstance(model, AlreadyFitted):
            return model.given_posterior(rows)
        seed = self._seed("fit", model.name, label)
        if not isinstance(model, Fittable):
            raise TypeError(f"The model '{model.name}' has no density_on(), so no sampler can fit it.")
        task = Task(model, rows, encoding, sampling or model.sampling, seed, label)
        density, key = task.density, digest(task.density.key, task.sampling, seed)
        if stored := self._stored("fits", key):
            return density.posterior(Chains.of(stored))
        chains = self._executor.sample(task)
        self.cache.put("fits", key, chains.arrays())
        self.cache.trim_if_grown()
        return density.posterior(chains)

    def map[T, R](self, work: Callable[[T], R], items: Sequence[T], label: str = "") -> list[R]:
        def run(item: T) -> R:
            if self._closed:
                raise Stopped
            return work(item)

        def take_turn(item: T) -> R:
            with self._turns:
                return run(item)

        if self._in_map:
            return [run(item) for item in items]
        report = self._progress if label and items else lambda _: None
        report(Progress(label, 0, len(items)))
        if len(items) == 1:  # a lone item keeps the threads for its own work
            results = [run(items[0])]
            report(Progress(label, 1, 1))
            return results
        pool = ThreadPoolExecutor(self._executor.width, initializer=lambda: setattr(self._thread, "busy", True))
        try:
            futures = [pool.submit(take_turn, item) for item in items]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                report(Progress(label, done, len(items)))
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _seed(self, *names: Hashable) -> int:
        return int(digest(self.seed, *map(str, names)), 16)

    def rng(self, *names: Hashable) -> np.random.Generator:
        return np.random.default_rng(self._seed(*names))

    def remember[R](self, key: Sequence[str], kind: type[R], compute: Callable[[], R]) -> R:
        adapter, full_key = _adapter(kind), digest(self.seed, *key)
        if stored := self._stored("scores", full_key):
            with suppress(ValidationError):
                return adapter.validate_json(stored["json"].tobytes())
        result = compute()
        self.cache.put("scores", full_key, {"json": as_array(adapter.dump_json(result))})
        return result
