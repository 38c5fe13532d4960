"""A log says what is under way, however long one step takes."""

import threading

import pytest
from modelling import write

from bayeswf.cli import progress
from bayeswf.run.context import Progress
from bayeswf.run.runner import RunOptions, prepare, run


def test_a_quiet_spell_is_broken_by_the_unfinished_steps(capsys):
    now = [0.0]
    lines = progress.Lines(lambda: now[0])
    lines(Progress("m: loo refits", 0, 2))
    lines(Progress("m, without line 7: more draws", 1, 4, minor=True))
    for now[0] in (5, 15, 20):
        lines.break_silence()
    lines(Progress("m: loo refits", 2, 2))
    now[0] = 30
    lines.break_silence()
    assert capsys.readouterr().err.splitlines() == [
        "[  0.0 s] m: loo refits: 2 to do",
        "[ 15.0 s] m: loo refits: 0 of 2 | m, without line 7: more draws: 1 of 4",
        "[ 30.0 s] Still working",
    ]


def test_a_step_that_sends_no_event_still_gets_a_line(monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(progress.click, "echo", lambda *_, **__: said.set())
    with progress.display():
        assert said.wait(60)


@pytest.mark.parametrize(("method", "steps"), [("nuts", [0, 1, 2, 3, 4]), ("collapsed", [0, 4])])
def test_a_remedy_reports_its_chains(tmp_path, method, steps):
    sampling = {"draws": 50, "method": method}
    path = write(tmp_path, {"y": [0.1, 0.7, 0.4]}, {"m": {"formula": "y | se(1) ~ 1"}}, sampling=sampling)
    events = []
    run(prepare(path), RunOptions(reuse=False), events.append)
    assert [event.done for event in events if "more draws" in event.label][: len(steps)] == steps
