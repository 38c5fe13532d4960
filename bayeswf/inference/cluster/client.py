"""`Executor` on a Dask cluster. The scheduler gives a dead worker's fits to the others."""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, suppress

import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from distributed.versions import VersionMismatchWarning

from bayeswf.core.errors import InputError, Place
from bayeswf.inference.chains import Chains
from bayeswf.inference.cluster import worker
from bayeswf.inference.cluster.parcel import pack, sealed
from bayeswf.inference.executor import Executor, Task
from bayeswf.inference.threads import Stopped

CONNECT_SECONDS = 10.0  # for the scheduler to answer, and again for a first worker
DESERTED_SECONDS = 60.0  # for a worker to return, once all have gone
POLL_SECONDS = 2.0  # between looks at the cluster: soon enough to tell a user, and no load on it
FITS_PER_THREAD = 2  # one being sampled, and one on its way
RESUME = "The fits that had finished are in the cache, and the next run reuses them."


class Cluster:
    """`local` takes the models that cannot travel, of which `note` tells. A caller is in `idle()` while it waits."""

    def __init__(
        self,
        address: str,
        local: Executor,
        idle: Callable[[], AbstractContextManager[object]],
        note: Callable[[str], None],
    ) -> None:
        self._local, self._idle, self._note = local, idle, note
        self._place, self._software = Place(f"--scheduler {address}"), worker.software()
        self._closed, self._waiting = False, set[threading.Event]()
        self._client = self._connect(address)
        try:
            with self._explained():
                self._check_workers()
        except BaseException:
            self.close()
            raise

    def _connect(self, address: str) -> Client:
        remedy = "Give the address that `dask scheduler` printed, as tcp://HOST:PORT, or leave out --scheduler."
        if not address.strip():
            raise InputError("--scheduler is empty.", remedy=remedy)
        # Versions that matter are refused below, and a table is rightly part of its task, which can then be retried.
        warnings.filterwarnings("ignore", category=VersionMismatchWarning)
        warnings.filterwarnings("ignore", "Sending large graph")
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # tracebacks of what `_explained` reports
        try:
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False, name="bayeswf")
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"no Dask scheduler could be reached ({error}).", self._place, remedy) from None

    def _check_workers(self) -> None:
        deadline = time.monotonic() + CONNECT_SECONDS
        while not self._count_threads():
            if time.monotonic() > deadline:
                raise InputError("the scheduler has no workers.", remedy="Start some with `dask worker ADDRESS`.")
            time.sleep(0.2)
        replies = self._client.run(*sealed(worker.require, self._software), on_error="return")
        for address, reply in replies.items():
            if isinstance(reply, InputError):
                raise InputError(reply.cause.replace("a worker", f"the worker {address}"), remedy=reply.remedy)
            if reply is not None and not isinstance(reply, OSError):  # which is that of a worker that has just died
                cause = f"the worker {address} cannot run this bayeswf ({reply})."
                raise InputError(cause, remedy=worker.SAME_SOFTWARE)

    def _count_threads(self) -> int:
        threads = sum(self._client.nthreads().values())
        self.width = self._local.width + FITS_PER_THREAD * threads
        return threads

    def sample(self, task: Task) -> Chains:
        if (parcel := pack(task)) is None:
            self._note(f"'{task.model.name}' is a python: model, so it is fitted on this machine.")
            return self._local.sample(task)
        with self._explained():
            future = self._client.submit(*sealed(worker.fit, self._software, parcel), pure=False)
            del parcel
            with self._idle():
                self._wait(future)
            arrays = future.result()
            future.release()
        assert isinstance(arrays, dict)
        return Chains.of(
            {name: np.array(array) for name, array in arrays.items()}
        )  # as writable and aligned as our own

    def _wait(self, future: Future) -> None:
        manned = time.monotonic()
        self._waiting.add(over := threading.Event())
        future.add_done_callback(lambda _: over.set())
        while not (self._closed or over.wait(POLL_SECONDS)):
            if self._count_threads():
                manned = time.monotonic()
            elif time.monotonic() - manned > DESERTED_SECONDS:
                raise InputError("every worker has gone, and none has come back.", remedy=f"Start some. {RESUME}")
        self._waiting.discard(over)
        if self._closed:
            raise Stopped

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The cluster's faults are never a FitError, which would count against the model and be remembered."""
        try:
            yield
        except InputError as error:
            raise InputError(error.cause, error.place or self._place, error.remedy) from None
        except KilledWorker:
            remedy = f"It may need more than their --memory-limit. {RESUME}"
            raise InputError("one fit has killed every worker that tried it.", self._place, remedy) from None
        except ImportError as error:
            raise InputError(
                f"a worker cannot run this bayeswf ({error}).", self._place, worker.SAME_SOFTWARE
            ) from None
        except (OSError, CancelledError, ClosedClientError):
            raise InputError("the connection to the scheduler was lost.", self._place, RESUME) from None

    def close(self) -> None:
        self._closed = True
        for over in self._waiting.copy():
            over.set()
        self._local.close()
        with suppress(OSError):
            self._client.close(timeout=0.5)
