"""What runs on a Dask worker. It reads no file of the client's, and keeps compiled code in its own cache."""

import pickle
import sys
import threading
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distributions, version

from distributed import get_worker

from bayeswf.core.errors import InputError
from bayeswf.core.version import VERSION
from bayeswf.inference.samplers import sample
from bayeswf.inference.threads import Cores, Pool
from bayeswf.store.cache import Arrays, library_versions, source_key

SAME_SOFTWARE = "Install the same versions of Python, bayeswf and its libraries everywhere, and restart the workers."


def software() -> dict[str, str]:
    """What must be the same on both sides, for a worker's draws to mean here what they meant there."""
    return {
        "Python": "{}.{}".format(*sys.version_info),
        "bayeswf": VERSION,
        **library_versions(),
        "distributed": version("distributed"),
        **{each.name: each.version for each in distributions(name="stanli")},
        "bayeswf's source": source_key()[:12],
    }


def require(wanted: Mapping[str, str]) -> None:
    found = {"stanli": wanted.get("stanli")} | software()  # a worker that fits no Stan program can do without it
    if odd := [f"{name} {found.get(name)} (here {ours})" for name, ours in wanted.items() if found.get(name) != ours]:
        raise InputError(f"a worker has {', '.join(odd)}.", remedy=SAME_SOFTWARE)


class _Unwanted(threading.Event):
    """Set once the client has cancelled the task or gone away. Dask itself never interrupts a running task."""

    def __init__(self) -> None:
        super().__init__()
        worker = get_worker()
        self._task = worker.state.tasks[worker.get_current_task()]

    def is_set(self) -> bool:
        return super().is_set() or self._task.state == "cancelled"


@cache
def _pool(threads: int) -> Pool:
    """The chains of all of a worker's fits share its threads, so a lone fit uses several and many use no more."""
    return Pool(threads)


def fit(wanted: Mapping[str, str], parcel: bytes) -> Arrays:
    require(wanted)  # this worker may have joined since the run began
    task, stop = pickle.loads(parcel), _Unwanted()
    try:
        return sample(task.density, task.sampling, task.seed, Cores(_pool(get_worker().state.nthreads), stop)).arrays()
    finally:
        stop.set()
