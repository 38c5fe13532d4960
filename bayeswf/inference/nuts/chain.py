"""One chain of nutpie's NUTS on a C entry. This hand-off is nutpie's private API, and no other file uses it."""

import sys
import threading
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import Any

import numpy as np

from bayeswf.compiler.affine import address
from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.records import record
from bayeswf.inference.threads import Stopped

MAX_DEPTH = 10  # doublings of a trajectory, as in Stan
POLL_SECONDS = 0.1  # between looks at the signal to stop
_STATS = {  # ArviZ's names, and nutpie's
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}
_STAT_TYPES = {"diverging": np.bool_, "n_steps": np.int64, "tree_depth": np.int64}
_lock = threading.Lock()


@record
class ChainSettings:
    warmup: int
    draws: int
    target_accept: float = 0.8
    max_depth: int = MAX_DEPTH
    locate: bool = False  # keep the points at which trajectories diverged


@record
class Trace:
    """One chain's record. `position` is coordinates by draws, as the inner density sees them.

    `diverged_from` holds the last sound point of each divergence, in the sampler's own coordinates.
    """

    position: Floats
    stats: dict[str, Floats]
    failed_solves: int
    diverged_from: Floats


@cache
def _library() -> ModuleType:
    """nutpie's compiled core alone: the package itself imports ArviZ and xarray, which takes longer than most fits."""
    if "nutpie._lib" not in sys.modules:
        package = find_spec("nutpie")
        spec = PathFinder.find_spec("nutpie._lib", package.submodule_search_locations if package else None)
        assert spec is not None and spec.loader is not None
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    return sys.modules["nutpie._lib"]


def run_chain(entry: Entry, settings: ChainSettings, seed: int, stop: threading.Event) -> Trace:
    """The entry must come from `Affine.wrap`, and the chain starts at that map's centre."""
    if stop.is_set():
        raise Stopped
    sampler = _start(entry, settings, seed)
    while True:
        try:
            sampler.wait(POLL_SECONDS)
            return _read(sampler.take_results(), entry, settings)
        except TimeoutError:
            if stop.is_set():
                sampler.abort()
                raise Stopped from None
        except RuntimeError as error:
            raise FitError(f"the sampler stopped: {str(error).strip().splitlines()[0]}") from error
        finally:
            entry.raise_errors()


def _start(entry: Entry, settings: ChainSettings, seed: int) -> Any:
    """A running sampler. The private module declares no types."""
    with _lock:
        lib = _library()
    size, sizes = entry.size, dict[str, int]()
    nudges = np.random.default_rng(seed)  # nutpie asks again if it cannot use a point, as where the gradient is 0
    model = lib.PyMcModel(
        lib.LogpFunc(entry.function, entry.data, entry),
        lib.ExpandFunc(size, size, address("position"), entry.data, entry),
        lib.PyVariable.new_variables(["position"], ["float64"], [(size,)], sizes, {}),
        size,
        sizes,
        {},
        lambda _: nudges.normal(0, 1e-8, size),
        None,
    )
    options = lib.PyNutsSettings.Diag(seed)
    options.update(
        {
            "num_chains": 1,
            "num_tune": settings.warmup,
            "num_draws": settings.draws,
            "target_accept": settings.target_accept,
            "maxdepth": settings.max_depth,
            "store_divergences": settings.locate,
        }
    )
    return lib.PySampler.from_pymc(options, 1, model, lib.ProgressType.none(), None, 1000, lib.PyStorage.arrow())


def _read(trace: Any, entry: Entry, settings: ChainSettings) -> Trace:
    import pyarrow

    def points(batch: Any, name: str) -> Floats:
        values = pyarrow.array(batch.column(name))[settings.warmup :].flatten()
        return np.ascontiguousarray(np.from_dlpack(values).reshape(-1, entry.size).T)  # to_numpy would import pandas

    (draws,), (stats,) = trace.get_arrow_trace()
    columns = {name: stats.column(own).to_numpy()[settings.warmup :] for name, own in _STATS.items()}
    columns = {name: values.astype(_STAT_TYPES.get(name, np.float64)) for name, values in columns.items()}
    diverged_from = points(stats, "divergence_start") if settings.locate else np.empty((entry.size, 0))
    failed_solves = 0 if entry.failures is None else int(entry.failures[0])
    return Trace(points(draws, "position"), columns, failed_solves, diverged_from)
