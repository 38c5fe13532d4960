"""A real Dask scheduler and two workers on the loopback interface, each with a folder and a cache of its own."""

import json
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from distributed import Client
from modelling import build, write
from paths import ROOT

from bayeswf import InputError, run_workflow
from bayeswf.cli import main
from bayeswf.core.protocols.fit import FitError, Sampling
from bayeswf.inference.cluster import client, parcel, worker
from bayeswf.inference.executor import Task
from bayeswf.inference.threads import Stopped
from bayeswf.run import context
from bayeswf.run.context import RunContext
from bayeswf.run.runner import prepare

RNG = np.random.default_rng(3)
X = RNG.normal(size=40)
DATA = {"x": X, "y": 1 + X + RNG.normal(size=40), "g": list("abcde") * 8, "private": "not for the cluster"}
MODELS = {"line": {"formula": "y ~ x"}, "grouped": {"formula": "y ~ x + (1 | g)"}}
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def start(stack, folder, command):
    folder.mkdir(exist_ok=True)
    own = {"BAYESWF_CACHE_DIR": str(folder / "cache"), "DASK_TEMPORARY_DIRECTORY": str(folder)}
    log = stack.enter_context((folder / "log").open("w"))
    line = [sys.executable, "-m", "dask", *f"{command} {LOOPBACK}".split()]
    process = stack.enter_context(subprocess.Popen(line, cwd=folder, env=os.environ | own, stdout=log, stderr=log))
    stack.callback(process.kill)
    return process


def start_scheduler(stack, folder):
    process = start(stack, folder, "scheduler --port 0 --scheduler-file address.json")
    text = until(lambda: (folder / "address.json").exists() and (folder / "address.json").read_text())
    return process, json.loads(text)["address"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("cluster")
    with ExitStack() as stack:
        (_, address), workers = start_scheduler(stack, root / "scheduler"), {}
        for name in "ab":
            workers[name] = start(stack, root / name, f"worker {address} --name {name} --nthreads 2 --no-nanny")
        observer = stack.enter_context(Client(address, set_as_default=False))
        observer.wait_for_workers(2, timeout=120)

        def busy():
            found = observer.run(lambda dask_worker: (dask_worker.name, dask_worker.state.executing_count))
            return [name for name, count in found.values() if count]

        yield SimpleNamespace(address=address, workers=workers, observer=observer, root=root, busy=busy)


@pytest.fixture
def forbid_local_fits(monkeypatch):
    return lambda: monkeypatch.setattr(context, "sample", lambda *_: pytest.fail("it sampled on the client"))


@pytest.mark.parametrize(("method", "fewest_compiled"), [("collapsed", 0), ("nuts", 1)])
@pytest.mark.slow
def test_fits_refits_and_simulations_equal_a_local_run(
    cluster, tmp_path, forbid_local_fits, monkeypatch, method, fewest_compiled
):
    keys = {"validation": {"kfold": {"k": 3}}, "checks": {"fake_data": {"repeats": 2}}, "sampling": {"method": method}}
    path = write(tmp_path, DATA, MODELS, priors={"Intercept": "normal(0, 2)", "b": "normal(0, 2)"}, **keys)
    local = run_workflow(path, cache=False).results.model_dump_json()
    forbid_local_fits()
    assert run_workflow(path, cache=False, jobs=1, scheduler=cluster.address).results.model_dump_json() == local
    compiled = cluster.observer.run(lambda: sys.modules["bayeswf.compiler.jit"].compilations["density"])
    assert all(fewest_compiled <= count <= len(MODELS) for count in compiled.values())
    assert not list(cluster.root.glob("*/cache/fits"))
    monkeypatch.setattr(client.Cluster, "sample", lambda *_: pytest.fail("the client kept no fit"))
    assert run_workflow(path, scheduler=cluster.address).results.model_dump_json() == local


@pytest.mark.slow
def test_more_fits_are_in_flight_than_the_client_has_cores(cluster, tmp_path, monkeypatch):
    model, rows = build(tmp_path, DATA, MODELS["line"])
    everyone, wait = threading.Barrier(8, timeout=120), client.Cluster._wait
    monkeypatch.setattr(client.Cluster, "_wait", lambda *arguments: (everyone.wait(), wait(*arguments)))
    with RunContext(1, jobs=1, reuse=False, scheduler=cluster.address) as run:
        fits = run.map(lambda label: run.fit(model, rows, label), "abcdefgh")
    assert len({fit.position[0, 0] for fit in fits}) == 8


@pytest.mark.slow
def test_a_model_that_cannot_start_fails_as_it_does_here(cluster, tmp_path):
    model, rows = build(tmp_path, DATA, "s ~ half_normal(1)\ny ~ normal(0, -s)")
    with RunContext(1, scheduler=cluster.address) as run, pytest.raises(FitError, match="every starting point"):
        run.fit(model, rows, "all")


@pytest.mark.slow
def test_a_python_model_is_fitted_here_with_one_note(cluster, tmp_path, monkeypatch):
    study, events = prepare(ROOT / "examples/python_model/workflow.yaml").study, []
    model = next(each for each in study.models.values() if type(each).__name__ == "PythonModel")

    def sampled_here(*_):
        raise FitError("here")

    monkeypatch.setattr(context, "sample", sampled_here)
    with RunContext(1, reuse=False, scheduler=cluster.address, progress=events.append) as run:
        for label in "ab":
            with pytest.raises(FitError, match="here"):
                run.fit(model, study.rows, label)
    assert [event.label for event in events] == [f"'{model.name}' is a python: model, so it is fitted on this machine."]


@pytest.mark.slow
def test_workers_stop_when_the_run_does(cluster, tmp_path):
    model, rows = build(tmp_path, DATA, MODELS["grouped"])
    with ThreadPoolExecutor() as pool:
        with RunContext(1, scheduler=cluster.address) as run:
            endless = pool.submit(run.fit, model, rows, "all", sampling=Sampling(warmup=10**7))
            until(cluster.busy)
        assert isinstance(endless.exception(), Stopped)
    until(lambda: not cluster.busy())


@pytest.mark.parametrize("name", ["nutpie", "bayeswf's source"])
@pytest.mark.slow
def test_other_software_is_refused_before_sampling_and_by_every_task(cluster, tmp_path, monkeypatch, name):
    model, rows = build(tmp_path, DATA, MODELS["line"])
    other = worker.software() | {name: "0.0"}
    with RunContext(1, reuse=False, scheduler=cluster.address) as run, pytest.raises(InputError, match=name):
        run._executor._software = other  # as if the workers had been replaced during the run
        run.fit(model, rows, "all")
    monkeypatch.setattr(worker, "software", lambda: other)
    with pytest.raises(InputError, match=rf"the worker tcp://127.0.0.1:\d+ has {name} \S+ \(here 0.0\)"):
        RunContext(1, scheduler=cluster.address)


@pytest.mark.slow
def test_a_worker_without_bayeswf_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(client, "sealed", lambda *_: parcel.sealed(__import__, "bayeswf_is_absent"))
    with pytest.raises(InputError, match=r"cannot run this bayeswf \(No module named"):
        RunContext(1, scheduler=cluster.address)


@pytest.mark.slow
def test_a_killed_worker_loses_nothing(cluster, tmp_path, monkeypatch):
    """Last of those that use the cluster, since it leaves none of the workers alive."""
    model, rows = build(tmp_path, DATA, MODELS["grouped"])
    slow = Sampling(warmup=5000, remedies=0)
    with ThreadPoolExecutor() as pool, RunContext(1, reuse=False, scheduler=cluster.address) as run:
        pending = pool.submit(run.fit, model, rows, "all", sampling=slow)
        cluster.workers.pop(until(cluster.busy)[0]).kill()
        with RunContext(1, reuse=False) as local:
            np.testing.assert_array_equal(pending.result().position, local.fit(model, rows, "all", None, slow).position)
        for name in ("DESERTED_SECONDS", "POLL_SECONDS", "CONNECT_SECONDS"):
            monkeypatch.setattr(client, name, 0.1)
        cluster.workers.popitem()[1].kill()
        with pytest.raises(InputError, match="every worker has gone"):
            run.fit(model, rows, "again")


@pytest.mark.slow
def test_a_scheduler_without_workers_and_one_that_dies(tmp_path, monkeypatch):
    model, rows = build(tmp_path, DATA, MODELS["line"])
    with ExitStack() as stack:
        process, address = start_scheduler(stack, tmp_path / "scheduler")
        monkeypatch.setattr(client, "CONNECT_SECONDS", 1.5)
        with pytest.raises(InputError, match="the scheduler has no workers"):
            RunContext(1, scheduler=address)
        monkeypatch.setattr(client.Cluster, "_check_workers", lambda _: None)
        with RunContext(1, reuse=False, scheduler=address) as run, pytest.raises(InputError, match="was lost"):
            process.kill()
            run.fit(model, rows, "all")


def test_faults_of_the_option_come_before_sampling(tmp_path, monkeypatch, capsys, forbid_local_fits):
    def refusal(address):
        assert main(["run", str(path), "--out", str(tmp_path / "run"), "--scheduler", address]) == 2
        return capsys.readouterr().err

    path = write(tmp_path, DATA, MODELS)
    forbid_local_fits()
    monkeypatch.setattr(client, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler could be reached" in refusal(f"tcp://{address}")
        assert "tcp://HOST:PORT" in refusal(f"http://{address}")
        assert "--scheduler is empty" in refusal("")
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "dask extra" in refusal(address)


@pytest.mark.parametrize("name", ["sleepstudy", "lakehuron", "theoph", "turtles"])
def test_a_parcel_holds_the_same_problem(name):
    study = prepare(ROOT / f"workflows/{name}.yaml").study
    for model in study.models.values():
        task = Task(model, study.rows[::2], model.encode(study.rows), model.sampling, 1)
        assert task.density.key == pickle.loads(parcel.pack(task)).density.key


def test_a_parcel_holds_no_address_and_no_unread_column(tmp_path):
    model, rows = build(tmp_path, DATA, MODELS["grouped"])
    task = Task(model, rows, None, model.sampling, 1)
    fresh = parcel.pack(replace(task))
    assert task.density.entry() and model.fingerprint
    assert len(parcel.pack(task)) == len(fresh)
    assert b"private" not in fresh and "not for the cluster".encode("utf-32-le") not in fresh
