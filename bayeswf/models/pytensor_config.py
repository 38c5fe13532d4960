"""PyMC under fixed settings, so that no one's PyTensor configuration changes a number or a cache entry."""

import os
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bayeswf.store.cache import Cache

# PyTensor's own defaults, for the settings that change a graph or how it is computed.
_SETTINGS = {
    "floatX": "float64",
    "cast_policy": "custom",
    "warn_float64": "ignore",
    "mode": "Mode",
    "on_opt_error": "warn",
    "numba__fastmath": "True",
}
_FIXED_AT_IMPORT = {"optimizer_excluding": "", "optimizer_including": "", "optimizer_requiring": ""}
_LOCK = threading.RLock()


def import_pymc() -> Any:
    """PyMC, with PyTensor kept from probing for a C compiler and from writing outside our cache."""
    with _LOCK:
        if "pytensor" not in sys.modules:
            _import_pytensor()
        import pytensor

        with pytensor.config.change_flags(**_SETTINGS):  # pm.ode reads floatX when it is imported
            import pymc
    return pymc


def _import_pytensor() -> None:
    """PyTensor reads its flags once, with a shell's quoting, and later ones win."""
    given = os.environ.get("PYTENSOR_FLAGS")
    folder = shlex.quote(str(Cache().writable("pytensor")))
    ours = [f"{key}={value}" for key, value in (_SETTINGS | _FIXED_AT_IMPORT).items()]
    os.environ["PYTENSOR_FLAGS"] = ",".join(["cxx=", f"base_compiledir={folder}", given or "", *ours])
    try:
        import pytensor  # noqa: F401
    finally:
        del os.environ["PYTENSOR_FLAGS"]
        if given is not None:
            os.environ["PYTENSOR_FLAGS"] = given


@contextmanager
def graph_work() -> Iterator[None]:
    """For building or compiling graphs: one thread at a time, and under our settings whatever other code has set."""
    with _LOCK:
        import_pymc()
        import pytensor

        with pytensor.config.change_flags(**_SETTINGS):
            yield
