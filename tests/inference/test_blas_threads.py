"""SciPy's BLAS is loaded late, and would spin beside a run's own threads."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
from threadpoolctl import threadpool_info
from bayeswf.core.cores import one_blas_thread
with one_blas_thread():
    import scipy.linalg
    assert all(each["num_threads"] == 1 for each in threadpool_info() if each["user_api"] == "blas")
"""


@pytest.mark.slow
def test_a_blas_that_is_imported_during_a_run_has_one_thread():
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)
