"""Every test uses a cache of its own session, never the user's. `--shift-seeds N` gives other random numbers."""

import gc
import os
import tempfile

import seeds

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# Workers take whole files in this order, and then the rest, so none is left alone with a long one at the end. The
# manual compiles the smooth ODE solver and `test_ode_switches` the other, each while no other worker needs it.
FIRST_FILES = (
    "test_manual.py",
    "test_python_model.py",
    "test_ode_switches.py",
    "test_faults.py",
    "test_validation.py",
    "test_python_soundness.py",
    "test_checks.py",
    "test_models.py",
    "test_densities.py",
    "test_cli.py",
)


def pytest_addoption(parser):
    parser.addoption("--shift-seeds", type=int, default=0, metavar="N", help="other seeds for simulated data and fits")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: a study, a long fit or many processes; only `./dev test -m slow` runs it")
    gc.set_threshold(20_000)  # as the command does, since imports and graphs make many objects and little garbage
    config.option.loadscopereorder = False  # or xdist would sort the files by their number of tests
    if not hasattr(config, "workerinput"):  # parallel workers inherit the folder
        folder = tempfile.TemporaryDirectory(prefix="bayeswf-cache-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["BAYESWF_CACHE_DIR"] = folder.name
    if shift := config.getoption("--shift-seeds"):
        os.environ[seeds.SHIFT] = str(shift)
        seeds.shift_seeds()


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(FIRST_FILES)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))
