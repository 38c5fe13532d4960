"""The commands from end to end, on a small simulated data set."""

import errno
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import yaml
from paths import ROOT

import bayeswf
from bayeswf.cli import COMMANDS, main, progress
from bayeswf.run.context import Progress
from bayeswf.store import state

WORKFLOW = """
data: data.csv
models:
  line:
    formula: y ~ x
  grouped:
    formula: y ~ x
    group: g
    pooling: none
    varying: [Intercept]
gate:
  hypotheses:
    line:
      b_x > 0: 0.95
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-2, 2, (2, 60)).round(2)
    data = pd.DataFrame({"y": (1 + x + noise / 2).round(2), "x": x, "g": ["a", "b", "c"] * 20, "private": "secret"})
    data.assign(fold=np.arange(60) % 4).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "workflow.yaml").write_text(WORKFLOW)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    def call(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, words=" ".join(out.split()))

    return call


@pytest.fixture
def baseline(project):
    bayeswf.run_workflow("workflow.yaml", out="first")
    return Path("first/results.json").rename("baseline.json")


@pytest.fixture
def no_sampling(monkeypatch):
    return lambda: monkeypatch.setattr("bayeswf.run.runner.run", lambda *_: pytest.fail("it went on to sample"))


def edit(old, new):
    Path("workflow.yaml").write_text(Path("workflow.yaml").read_text().replace(old, new, 1))


def edit_data(change):
    change(pd.read_csv("data.csv")).to_csv("data.csv", index=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_help_imports_no_scientific_library():
    code = f"""
import os, sys
from bayeswf.cli import main
assert not any(main([*command, "--help"]) for command in [[], *([name] for name in {COMMANDS})])
print({{"numpy", "pandas", "scipy", "pymc", "pydantic"}} & set(sys.modules), os.environ["OPENBLAS_NUM_THREADS"])
"""
    plain = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, env=plain)
    assert done.stdout.endswith("set() 1\n")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "bayeswf", "schema"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (bayeswf.InputError("No \x1b[2Jsuch thing."), 2, "Error: No \\x1b[2Jsuch thing.\n"),
        (OSError(errno.ENOSPC, "", "cache/fit"), 2, "cache/fit: No space left on device."),
        (KeyboardInterrupt(), 130, "Interrupted."),
        (ZeroDivisionError(), 70, "This is a bug"),
    ],
)
def test_errors_become_exit_codes(cli, monkeypatch, error, status, words):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("bayeswf.api.run_workflow", fail)
    done = cli("run workflow.yaml")
    assert (done.status, done.out, "Traceback" in done.err) == (status, "", status == 70)
    assert words in done.err


@pytest.mark.parametrize(
    "line", ["", "rnu", "run", "run w.yaml --jobs 0", "compare a b --baseline c", "run absent.yaml"]
)
def test_bad_usage(cli, line):
    assert cli(line).status == 2


def test_progress_in_a_log_is_sparse(capsys):
    now = [0.0]
    lines = progress.Lines(lambda: now[0])
    for done in range(1000):
        now[0] = done * 0.04
        lines(Progress("Refits", done, 1000))
    assert capsys.readouterr().err.splitlines() == [
        "[  0.0 s] Refits: 1000 to do",
        "[ 15.0 s] Refits: 375 of 1000",
        "[ 30.0 s] Refits: 750 of 1000",
    ]


def test_validate_schema_and_cache(project, cli, monkeypatch, no_sampling):
    no_sampling()
    assert "workflow.yaml is valid: 2 models, 60 rows." in cli("validate workflow.yaml").out
    assert "models" in json.loads(cli("schema").out)["properties"]
    monkeypatch.setenv("BAYESWF_CACHE_DIR", str(project / "cache"))
    assert cli("cache").out.startswith(f"0.0 MB in {project / 'cache'}")
    assert cli("cache clear").out.startswith("Cleared")
    edit("gate:", "gate:\n  max_mae: 3")
    assert "(gate.max_mae): No validation method computes mae" in cli("validate workflow.yaml").err


def test_what_explain_prints_runs_to_the_same_scores(project, cli):
    Path("explained.yaml").write_text("data: data.csv\n" + cli("explain workflow.yaml").out)
    first, second = (bayeswf.run_workflow(f).results.validation["loo"] for f in ("workflow.yaml", "explained.yaml"))
    for name, score in first.models.items():
        assert second.models[name].elpd == pytest.approx(score.elpd, abs=6 * score.mcse)


def test_run_prints_each_format_and_saves_the_folder(project, cli):
    done, folder = cli("run workflow.yaml --format json"), Path("bayeswf-runs/workflow")
    assert (done.status, done.out) == (0, (folder / "results.json").read_text())
    assert {"results.json", "line.nc", "grouped.nc", "state.npz"} <= contents(folder).keys()
    assert cli("run workflow.yaml --format markdown").out.startswith("### Gate")
    assert ElementTree.fromstring(cli("run workflow.yaml --format junit").out.encode()).get("failures") == "0"
    table = cli("run workflow.yaml")
    assert table.words.endswith("the gate passed.")
    assert "\x1b" not in table.out + table.err
    assert max(map(len, table.out.splitlines())) <= 80


def test_arviz_reads_the_draws(project):
    """The response is not normal, so that the run scores it from the log likelihood alone, as ArviZ must."""
    from arviz_stats import loo

    Path("workflow.yaml").write_text(WORKFLOW.replace("    group: g\n", "    family: student\n    group: g\n"))
    run = bayeswf.run_workflow("workflow.yaml", out="run")
    tree, result = bayeswf.load_draws("run", "grouped"), run.results.models["grouped"]
    assert tree.equals(bayeswf.load_draws(run, "grouped"))
    assert tree.posterior["Intercept"].sel(g="b").mean() == pytest.approx(result.parameters["Intercept[b]"].mean)
    assert tree.sample_stats["diverging"].dtype == bool
    assert tree.observed_data["y"].values.tolist() == pd.read_csv("data.csv")["y"].tolist()
    elpd = run.results.validation["loo"].models["grouped"].elpd
    assert loo(tree).elpd == pytest.approx(elpd, abs=0.02)
    assert bayeswf.compare("run", "again=run/grouped.nc").validation["loo"].models["again"].elpd == pytest.approx(elpd)


def test_a_run_reopens_without_its_files_and_keeps_no_unused_column(project, no_sampling):
    run = bayeswf.run_workflow("workflow.yaml", out="run")
    for name in ("workflow.yaml", "data.csv"):
        Path(name).unlink()
    no_sampling()
    again = bayeswf.load_run(Path("run").rename("moved"))
    assert again.study.table.columns.keys() == {"y", "x", "g"}
    for name, fit in run.fits.items():
        np.testing.assert_array_equal(again.fits[name].log_lik(fit.rows), fit.log_lik(fit.rows))


def test_out_replaces_only_what_bayeswf_wrote(project, cli, no_sampling):
    mine = contents(".")
    assert cli("run workflow.yaml --out .").status == 0
    assert cli("run workflow.yaml --out . --model line").status == 0
    assert not Path("grouped.nc").exists()
    assert bayeswf.load_run(".").fits.keys() == {"line"}
    assert mine.items() <= contents(".").items()
    Path("grouped.nc").write_text("mine")
    no_sampling()
    assert "grouped.nc: the run would replace this" in cli("run workflow.yaml --out .").err
    assert Path("grouped.nc").read_text() == "mine"


def test_draws_are_written_again_only_if_they_changed_or_were_damaged(project):
    def inodes(**options):
        bayeswf.run_workflow("workflow.yaml", out="run", **options)
        return np.array([Path("run", name).stat().st_ino for name in ("line.nc", "grouped.nc")])

    first = inodes()
    Path("run/line.nc").write_text("cut")
    second = inodes()
    assert (first == second).tolist() == [False, True]
    assert not (second == inodes(seed=2)).any()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--out data.csv/run", "data.csv: this is not a folder"),
        ("--out run --baseline run", "would replace its baseline"),
        ("--out run --baseline link.json", "would replace its baseline"),
        ("--baseline absent.json", "the baseline does not exist"),
        ("--baseline data.csv", "this is not JSON"),
    ],
)
def test_faults_of_out_and_baseline_come_before_sampling(project, cli, no_sampling, options, words):
    bayeswf.run_workflow("workflow.yaml", out="run")
    Path("link.json").symlink_to("run/results.json")
    no_sampling()
    done = cli(f"run workflow.yaml {options}")
    assert done.status == 2
    assert words in done.err


@pytest.mark.parametrize(("error", "status"), [(OSError(errno.ENOSPC, "full"), 2), (KeyboardInterrupt(), 130)])
def test_a_failure_while_saving_leaves_the_earlier_run_whole(project, cli, monkeypatch, error, status):
    def fail(path, **_):
        path.write_text("half")
        raise error

    cli("run workflow.yaml --out run")
    before = contents("run")
    monkeypatch.setattr(state, "write_state", fail)
    assert cli("run workflow.yaml --out run --seed 2").status == status
    assert contents("run") == before


def test_a_folder_caught_between_two_runs_is_not_reopened(project, monkeypatch):
    bayeswf.run_workflow("workflow.yaml", out="run")
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda old, new: sys.exit() if old.name == state.NAME else replace(old, new))
        bayeswf.run_workflow("workflow.yaml", out="run", seed=2)
    with pytest.raises(bayeswf.InputError, match="stopped while this was being saved"):
        bayeswf.load_run("run")
    bayeswf.run_workflow("workflow.yaml", out="run")
    assert bayeswf.load_run("run").fits.keys() == {"line", "grouped"}


def test_file_names_stay_in_the_folder_and_apart():
    from bayeswf.store.names import file_stems

    stems = file_stems(["a", "A", "../a", "..", "a/b", "a_b", "con", "CON.x", "", "x" * 500, "a\n", "größe 2"])
    assert (stems["a"], stems["größe 2"]) == ("a", "größe 2")
    assert len({stem.lower() for stem in stems.values()}) == len(stems)
    assert all(re.fullmatch(r"(?i)(?!con\b)\w[\w .]{0,60}", stem) for stem in stems.values())


def test_the_gate_passes_another_seed_order_and_unused_column(baseline, cli):
    edit_data(lambda data: data.sample(frac=1, random_state=0).assign(private=range(60)))
    done = cli("run workflow.yaml --seed 7 --baseline baseline.json")
    assert (done.status, "gate-" in done.out) == (0, False)


def test_the_gate_fails_a_worse_prior_in_run_and_in_compare(baseline, cli):
    edit("y ~ x\n", "y ~ x\n    priors: {b_x: 'normal(0.1, 0.01)'}\n")
    for line in ("run workflow.yaml --out run --baseline baseline.json", "compare --baseline baseline.json run"):
        done = cli(line)
        assert done.status == 1
        assert re.search(r"line lost .* now: b_x ~ normal\(0.1, 0.01\) Moved, in posterior SDs: ", done.words)


def test_the_gate_follows_renames_skips_and_new_rows(baseline, cli):
    edit("  grouped:\n", "  renamed:\n")
    assert cli("run workflow.yaml --baseline baseline.json").status == 1
    assert cli("run workflow.yaml --baseline baseline.json --allow-removed grouped").status == 0
    edit("  renamed:\n", "  renamed:\n    was: grouped\n")
    assert cli("run workflow.yaml --baseline baseline.json --model line").status == 0
    edit_data(lambda data: pd.concat([data[2:], data[:1].assign(y=0.5)]))
    done = cli("run workflow.yaml --baseline baseline.json")
    assert done.status == 0
    assert "The rows changed: 58 shared, 1 new, and 2 of the baseline's gone." in done.words


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("gate:", "validation: kfold\ngate:", "the method differs"),
        (WORKFLOW, "data: data.csv\nmodels: {line: {formula: x ~ y}}", "the response differs"),
    ],
    ids=["method", "response"],
)
def test_another_question_is_refused_before_sampling(baseline, cli, no_sampling, old, new, words):
    edit(old, new)
    no_sampling()
    done = cli("run workflow.yaml --baseline baseline.json")
    assert done.status == 2
    assert words in done.err


def test_a_changed_folds_column_is_refused_and_the_run_is_kept(project, cli):
    edit("gate:", "validation: {kfold: {folds: fold}}\ngate:")
    cli("run workflow.yaml --model line --out old")
    edit_data(lambda data: data.assign(fold=data["fold"].where(data.index > 3, 0)))
    done = cli("run workflow.yaml --model line --out new --baseline old")
    assert done.status == 2
    assert "the column fold puts the same rows in other folds" in done.err
    assert cli("compare --baseline new new").status == 0


def test_the_manuals_python_example(project, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "results.md").read_text(), re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out.startswith("By loo, ")


@pytest.mark.parametrize("recipe", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_commands_of_the_ci_recipes(baseline, cli, recipe):
    text = (ROOT / "examples" / "ci" / recipe).read_text()
    assert "BAYESWF_CACHE_DIR" in str(yaml.safe_load(text))
    lines = re.findall(r"^[^#\n]* bayeswf ((?:run|compare) [^>|\n]*)", text, re.MULTILINE)
    assert len(lines) >= 2
    for line in lines:
        assert cli(line.replace("$WORKFLOW", "workflow.yaml").replace("$BASELINE", "baseline.json")).status == 0
