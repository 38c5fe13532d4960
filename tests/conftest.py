"""Every test uses a cache of its own session, never the user's."""

import os
import tempfile

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # parallel workers inherit the folder
        folder = tempfile.TemporaryDirectory(prefix="bayeswf-cache-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["BAYESWF_CACHE_DIR"] = folder.name
