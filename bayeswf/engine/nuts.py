"""One chain of nutpie's NUTS on a C entry. This hand-off is nutpie's private API, and no other file uses it."""

import sys
import threading
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np

from bayeswf.arrays import Floats
from bayeswf.engine.entry import Entry, address
from bayeswf.protocol import FitError

MAX_DEPTH = 10
_STATS = {"diverging": "diverging", "energy": "energy", "lp": "logp", "n_steps": "n_steps", "step_size": "step_size"}
_STATS |= {"tree_depth": "depth"}
_lock = threading.Lock()


class Stopped(BaseException):
    """The run was interrupted, or failed elsewhere."""


@dataclass(frozen=True)
class ChainSettings:
    warmup: int
    draws: int
    target_accept: float = 0.8
    max_depth: int = MAX_DEPTH


@dataclass(frozen=True)
class Chain:
    """`position` is coordinates by draws, in the coordinates inside the affine map."""

    position: Floats
    stats: dict[str, Floats]
    failed_solves: int


@cache
def _library() -> Any:
    """nutpie's compiled core alone: the package itself imports ArviZ and xarray, which takes longer than most fits."""
    if "nutpie._lib" not in sys.modules:
        package = find_spec("nutpie")
        spec = PathFinder.find_spec("nutpie._lib", package.submodule_search_locations if package else None)
        assert spec is not None and spec.loader is not None
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    return sys.modules["nutpie._lib"]


def run_chain(entry: Entry, start: Floats, settings: ChainSettings, seed: int, stop: threading.Event) -> Chain:
    """Sample from `start`. The entry must come from `Affine.wrap`, and `start` is in its coordinates."""
    if stop.is_set():
        raise Stopped
    sampler = _start(entry, start, settings, seed)
    while True:
        try:
            sampler.wait(0.1)
            return _read(sampler.take_results(), entry, settings.warmup)
        except TimeoutError:
            if stop.is_set():
                sampler.abort()
                raise Stopped from None
        except RuntimeError as error:
            raise FitError(f"the sampler stopped: {str(error).strip().splitlines()[0]}") from error


def _start(entry: Entry, start: Floats, settings: ChainSettings, seed: int) -> Any:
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
        lambda _: start + nudges.normal(0, 1e-8, size),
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
        }
    )
    return lib.PySampler.from_pymc(options, 1, model, lib.ProgressType.none(), None, 1000, lib.PyStorage.arrow())


def _read(trace: Any, entry: Entry, warmup: int) -> Chain:
    import pyarrow

    (draws,), (stats,) = trace.get_arrow_trace()
    position = pyarrow.array(draws.column("position")).flatten().to_numpy().reshape(-1, entry.size)
    columns = {name: stats.column(own).to_numpy()[warmup:].astype(np.float64) for name, own in _STATS.items()}
    return Chain(position[warmup:].T.copy(), columns, 0 if entry.failures is None else int(entry.failures[0]))
