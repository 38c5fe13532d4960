"""How many threads to run."""

import math
import os
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

CGROUP = Path("/sys/fs/cgroup")


def available_cores() -> int:
    """The processors that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        with suppress(OSError, ValueError):
            limits = " ".join((CGROUP / name).read_text() for name in files)  # "max" is no quota, and no number
            quota, period = map(int, limits.split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def one_blas_thread() -> AbstractContextManager[object]:
    """Our own threads fill the processors, and those of BLAS would only spin beside them."""
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        import_module("scipy.linalg")  # it has a BLAS of its own, and only one that is loaded can be limited
    return threadpool_limits(1, "blas")
