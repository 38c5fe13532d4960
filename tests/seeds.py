"""Other random numbers for `--shift-seeds`, in this process and in those that a test starts."""

import os

from paths import ROOT

SHIFT = "BAYESWF_TEST_SEED_SHIFT"  # the environment variable that carries it
WRITTEN_SEEDS = 2**32  # a seed that a test writes is smaller; one that bayeswf derives is all but surely larger


def shift_seeds():
    """Of NumPy's generators and of every run in this process. A run still reports the seed that it was given."""
    import numpy as np

    from bayeswf.run.context import RunContext

    shift, generator, derived = int(os.environ[SHIFT]), np.random.default_rng, RunContext._seed

    def shifted(seed=None):
        return generator([seed, shift] if isinstance(seed, int) and seed < WRITTEN_SEEDS else seed)

    np.random.default_rng = shifted
    RunContext._seed = lambda context, *names: derived(context, *names, shift)


def same_seeds():
    """Python for the start of a subprocess whose draws must equal those of this one."""
    if SHIFT not in os.environ:
        return ""
    return f"import sys\nsys.path.append({str(ROOT / 'tests')!r})\nimport seeds\nseeds.shift_seeds()\n"
