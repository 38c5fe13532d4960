"""Interruptions, kills, rival runs and failing disks. More of --out is in `test_cli`, of the cache in `test_cache`."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from modelling import write
from seeds import same_seeds

import bayeswf
from bayeswf.cli import main
from bayeswf.run import context, saved
from bayeswf.store.cache import Cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's signals and limits")

RNG = np.random.default_rng(5)
X = RNG.normal(size=40)
DATA = {"x": X, "y": 1 + X + RNG.normal(size=40)}
MODELS = {"flat": {"formula": "y ~ 1"}, "line": {"formula": "y ~ x"}}
RUN = ["run", "workflow.yaml", "--out", "run"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The results of a run to which nothing happened."""
    return bayeswf.run_workflow(write(tmp_path_factory.mktemp("clean"), DATA, MODELS, validation="loo")).results


@pytest.fixture(autouse=True)
def project(clean, tmp_path, monkeypatch):
    """A cache of its own, and an empty temporary folder."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("BAYESWF_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)
    write(tmp_path, DATA, MODELS, validation="loo")


@contextmanager
def process(*options, prelude="", **keys):
    """The command in a process of its own, after some Python that prepares its fault."""
    code = f"import os, sys, time\n{same_seeds()}{prelude}\nfrom bayeswf.cli import main\nsys.exit(main())"
    line = [sys.executable, "-c", code, *RUN, *options]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **keys) as child:
        try:
            yield child
        finally:
            child.kill()


def finish(child):
    out, err = child.communicate(timeout=120)
    assert "Traceback" not in err, err
    return child.returncode, out, err


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_whole(folder, clean):
    run = bayeswf.load_run(folder)
    assert run.results.model_dump_json() == clean.model_dump_json()
    for name, fit in run.fits.items():
        mean = clean.models[name].parameters["sigma"].mean
        assert fit.parameters()["sigma"].mean() == pytest.approx(mean, rel=1e-12)
        assert bayeswf.load_draws(folder, name).posterior["sigma"].mean() == pytest.approx(mean, rel=1e-12)
    assert not Path(folder, ".bayeswf-staging").exists()


# A shell starts background jobs, as these tests may be, with Ctrl-C ignored.
HEARING = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"

# Each says "now" once the run is in a state that would last far longer than the test waits.
ENDLESS = {
    "sampling": """
import threading
from dataclasses import replace
from bayeswf.run import context
sample = context.sample
def endless(problem, sampling, *rest):
    if problem.entry().size == 3:
        threading.Timer(0.3, print, ["now"], {"flush": True}).start()
        sampling = replace(sampling, method="nuts", warmup=10**7)
    return sample(problem, sampling, *rest)
context.sample = endless
""",
    "a thread that never looks up": """
from bayeswf.run import fitting
fitting._summary = lambda *_: (print("now", flush=True), time.sleep(1000))
""",
    "compiled code in the main thread": """
import hashlib
from bayeswf.evaluate import validation
validation.evaluate = lambda *_: (print("now", flush=True), hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1))
""",
    "a library that turns it into another error": """
from bayeswf.evaluate import validation
def evaluate(*_):
    try:
        print("now", flush=True)
        time.sleep(1000)
    except KeyboardInterrupt:
        raise ImportError("initialization failed")
validation.evaluate = evaluate
""",
}


@pytest.mark.parametrize(
    "phase", [pytest.param(each, marks=() if each == "sampling" else pytest.mark.slow) for each in ENDLESS]
)
def test_ctrl_c_stops_and_leaves_nothing_behind(phase, clean):
    with process("--jobs", "1" if phase == "sampling" else "2", prelude=HEARING + ENDLESS[phase]) as child:
        assert child.stdout.readline().startswith("now")
        child.send_signal(signal.SIGINT)
        status, _, err = finish(child)
    assert (status, err.count("Interrupted.")) == (130, 1)
    assert not (Path("run").exists() or any(Path("tmp").iterdir()) or list(Path("cache").rglob("*.part")))
    if phase == "sampling":
        assert Cache().usage()["fits"][0] == 1
        assert main(RUN) == 0
        assert_whole("run", clean)


def test_a_killed_run_resumes_with_the_fits_that_it_had_finished(clean, monkeypatch):
    with process("--jobs", "1", prelude=ENDLESS["sampling"]) as child:
        assert child.stdout.readline().startswith("now")
        child.kill()
    sampled, sample = [], context.sample
    monkeypatch.setattr(context, "sample", lambda *arguments: sampled.append(1) or sample(*arguments))
    assert main(RUN) == 0
    assert len(sampled) == 1
    assert_whole("run", clean)


@pytest.mark.parametrize("earlier", [False, True], ids=["a new folder", "over another run"])
@pytest.mark.slow
def test_a_kill_between_any_two_changes_on_disk_is_recovered_from(earlier, clean, monkeypatch):
    """Every lasting change is a rename, so a copy taken before each is what a kill at some moment would leave."""
    if earlier:
        assert main([*RUN, "--seed", "9"]) == 0
    moments, replace = [], Path.replace

    def copying(source, target):
        moments.append(moment := Path(f"moment-{len(moments)}"))
        for folder in filter(os.path.exists, ("run", "cache")):
            shutil.copytree(folder, moment / folder)
        if (half := moment / source.absolute().relative_to(Path.cwd())).suffix == ".part":
            os.truncate(half, half.stat().st_size // 2)
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copying)
        assert main([*RUN, "--jobs", "1"]) == 0
    assert len(moments) >= 10
    for moment in moments[-7:] if earlier else moments:
        monkeypatch.setenv("BAYESWF_CACHE_DIR", str(moment / "cache"))
        bayeswf.run_workflow("workflow.yaml", out=moment / "run")
        assert_whole(moment / "run", clean)


def test_a_killed_run_holds_no_lock_and_its_folder_is_not_taken_for_whole(clean):
    prelude = """
from pathlib import Path
replace = Path.replace
Path.replace = lambda old, new: os.kill(os.getpid(), 9) if old.name == "state.npz" else replace(old, new)
"""
    assert main([*RUN, "--seed", "9"]) == 0
    with process(prelude=prelude) as child:
        assert finish(child)[0] == -signal.SIGKILL
    with pytest.raises(bayeswf.InputError, match="Run it again"):
        bayeswf.load_run("run")
    assert main(RUN) == 0
    assert_whole("run", clean)


@pytest.mark.slow
def test_two_runs_share_a_cache_and_a_folder(clean):
    prelude = "import bayeswf.run.runner, bayeswf.store.netcdf\nprint(flush=True)\ninput()"
    with (
        process("--format", "json", prelude=prelude, stdin=subprocess.PIPE) as one,
        process("--format", "json", prelude=prelude, stdin=subprocess.PIPE) as other,
    ):
        assert one.stdout.readline() == other.stdout.readline() == "\n"
        for child in (one, other):
            print(file=child.stdin, flush=True)
        first, second = finish(one), finish(other)
    assert first[0] == second[0] == 0
    assert json.loads(first[1]) == json.loads(second[1])
    assert_whole("run", clean)
    assert Cache().usage()["fits"][0] == 2


@pytest.mark.slow
def test_damaged_kernels_fits_and_scores_are_made_again(clean):
    with process() as child:
        assert finish(child)[0] == 0
    entries = sorted(Path("cache").rglob("*.npz"))
    assert {path.parent.name for path in entries} == {"kernels", "fits", "scores"}
    for number, path in enumerate(entries):
        whole, half = path.read_bytes(), path.stat().st_size // 2
        path.write_bytes(whole[:half] + (b"\xff" * 64 + whole[half + 64 :] if number % 2 else b""))
    damaged = files("cache")
    with process() as child:
        assert finish(child)[0] == 0
    assert_whole("run", clean)
    assert all(path.read_bytes() != damaged[str(path.relative_to("cache"))] for path in entries)


def test_a_full_disk_is_explained_and_leaves_the_earlier_run_whole():
    """A limit on the size of files fails the real writes, to the cache too, as a full disk does."""
    assert main(RUN) == 0
    before = files("run")
    prelude = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    with process("--seed", "9", prelude="sys.dont_write_bytecode = True\n" + prelude) as child:
        status, _, err = finish(child)
    assert status == 2
    assert "Error: run: File too large" in err and "free space" in err
    assert files("run") == before
    assert not list(Path("cache").rglob("*.part"))


def obey_permissions():
    """For the child of a root that runs the tests: give up CAP_DAC_OVERRIDE. Other users never had it."""
    ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


@contextmanager
def read_only(folder):
    folders = [path for path in (Path(folder), *Path(folder).rglob("*")) if path.is_dir()]
    for path in folders:
        path.chmod(0o555)
    try:
        if not subprocess.run(["test", "-w", folder], preexec_fn=obey_permissions).returncode:
            pytest.skip("this user cannot be kept from writing")
        yield
    finally:
        for path in folders:
            path.chmod(0o755)


def test_a_read_only_run_folder_is_refused_before_sampling():
    assert main(RUN) == 0
    before = files("run")
    with read_only("run"), process("--seed", "9", preexec_fn=obey_permissions) as child:
        status, _, err = finish(child)
    assert status == 2
    assert "the run cannot be saved here: Permission denied" in err and "Fitting" not in err
    assert files("run") == before


def test_a_read_only_cache_costs_only_time(clean):
    Path("cache").mkdir()
    before = files("cache")
    with read_only("cache"), process(preexec_fn=obey_permissions) as child:
        assert finish(child)[0] == 0
    assert_whole("run", clean)
    assert files("cache") == before


def test_links_in_the_run_folder_lead_to_no_harm(clean):
    assert main(RUN) == 0
    Path("mine").mkdir()
    Path("mine/notes").write_text("keep")
    for name in ("line.nc", "results.json", "state.npz"):
        Path("run", name).unlink()
        Path("run", name).symlink_to("../mine/notes")
    Path("run/.bayeswf-staging").symlink_to("../mine")
    assert main(RUN) == 0
    assert files("mine") == {"notes": b"keep"}
    assert_whole("run", clean)


def test_the_other_models_are_saved_and_ranked_when_one_fails(clean):
    write(Path(), DATA, {"bad": {"model": "s ~ half_normal(1)\ny ~ normal(0, -s)"}, **MODELS}, validation="loo")
    assert main(RUN) == 3
    run = bayeswf.load_run("run")
    assert run.fits.keys() == run.results.validation["loo"].models.keys() == MODELS.keys()
    assert all(run.results.models[name] == clean.models[name] for name in MODELS)


def test_the_cache_keeps_its_bound_during_a_run_and_drops_what_a_kill_left(monkeypatch):
    monkeypatch.setenv("BAYESWF_CACHE_MB", "1")
    sizes, sample = [], context.sample

    def measure():
        sizes.append(sum(size for _, size in Cache().usage().values()))

    monkeypatch.setattr(context, "sample", lambda *arguments: measure() or sample(*arguments))
    write(Path(), DATA, MODELS, validation={"kfold": {"k": 3}})
    assert main([*RUN, "--jobs", "1"]) == 0
    measure()
    assert len(sizes) == 9 and 0.5e6 < max(sizes) <= 1.1e6 and sizes[-1] <= 1e6
    monkeypatch.delenv("BAYESWF_CACHE_MB")
    old, young = (Path("cache/fits", f"{digit * 32}.npz.part") for digit in "01")
    for path in (old, young):
        path.touch()
    os.utime(old, (1, 1))
    Cache().trim()
    assert (old.exists(), young.exists()) == (False, True)


def test_saving_copies_the_draws_little_more_than_once():
    groups = 200
    data = {"y": RNG.normal(size=7 * groups), "g": np.arange(7 * groups) % groups}
    path = write(Path(), data, {"m": {"model": "a[g] ~ normal(0, 1)\ny ~ normal(a[g], 1)"}})
    run = bayeswf.run_workflow(path)
    saved.save(Path("warm-up"), run, b"")
    tracemalloc.start()
    saved.save(Path("run"), run, b"")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * groups * run.fits["m"].size * 8
