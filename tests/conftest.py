"""Every test uses a cache of its own session, never the user's. `--shift-seeds N` gives other random numbers."""

import os
import tempfile

import pytest

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

WRITTEN_SEEDS = 2**32  # a seed that a test writes is smaller; one that bayeswf derives is all but surely larger


def pytest_addoption(parser):
    parser.addoption("--shift-seeds", type=int, default=0, metavar="N", help="other seeds for simulated data and fits")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # parallel workers inherit the folder
        folder = tempfile.TemporaryDirectory(prefix="bayeswf-cache-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["BAYESWF_CACHE_DIR"] = folder.name
    if shift := config.getoption("--shift-seeds"):
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        shift_seeds(patch, shift)


def shift_seeds(patch, shift):
    """Of NumPy's generators and of every run in this process. A run still reports the seed that it was given."""
    import numpy as np

    from bayeswf.run.context import RunContext

    generator, derived = np.random.default_rng, RunContext._seed

    def shifted(seed=None):
        return generator([seed, shift] if isinstance(seed, int) and seed < WRITTEN_SEEDS else seed)

    patch.setattr(np.random, "default_rng", shifted)
    patch.setattr(RunContext, "_seed", lambda context, *names: derived(context, *names, shift))
