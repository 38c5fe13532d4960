"""Fits made elsewhere on either side of the gate, and fits whose scale nothing shows."""

import json

import numpy as np
import pytest
import records
from evaluate.comparing.test_compare import LABELS, Y, codes, exact_loo, log_lik, netcdf, npy, saved

from bayeswf import InputError, apply_gate, compare, exit_status, verdict
from bayeswf.cli import main
from bayeswf.core.results import Check

GOOD, WORSE = log_lik(draws=600), log_lik(3, 600)
LOGGED = GOOD + 5 + 0.1 * Y  # the same predictions, less a Jacobian


def test_any_form_of_a_fit_serves_on_either_side(tmp_path):
    def forms(name, values, scores):
        matrix, tree = npy(tmp_path / f"{name}.npy", values), netcdf(tmp_path / f"{name}.nc", values, labels=LABELS)
        run = saved(tmp_path / f"{name}-run.json", records.results({"other": scores}))
        printed = [saved(tmp_path / f"{path.name}.json", compare({"m": path})) for path in (matrix, tree, run)]
        return [f"m={matrix}", {"m": tree}, f"m={run}", *printed]

    good, worse = forms("good", GOOD, exact_loo()), forms("worse", WORSE, exact_loo(3))
    for at, old in enumerate(good):
        assert exit_status(apply_gate(good[at - 1], old)) == 0
        for new in worse[at % 2 :: 2]:
            (failure,) = (outcome for outcome in apply_gate(new, old).gate if not outcome.passed)
            assert f"m lost {(exact_loo() - exact_loo(3)).sum():.0f}"[:-1] in failure.message


def test_the_command_takes_several_fits_and_lone_unnamed_ones_are_namesakes(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    npy("good.npy", GOOD), npy("worse.npy", WORSE)
    assert main(["compare", "a=good.npy", "b=worse.npy", "--method", "waic", "--format", "json"]) == 0
    (tmp_path / "baseline").write_text(capsys.readouterr().out)
    for status, arguments in [
        (0, "--baseline baseline a=good.npy b=good.npy"),
        (1, "--baseline baseline a=worse.npy b=good.npy"),
        (1, "--baseline baseline a=good.npy"),
        (0, "--baseline baseline a=good.npy --allow-removed b"),
        (2, "--baseline baseline a=good.npy b=good.npy --method loo"),
        (1, "--baseline a=good.npy --baseline b=good.npy a=good.npy b=worse.npy --format junit"),
        (1, "--baseline good.npy worse.npy --format markdown"),
        (0, "--baseline worse.npy good.npy"),
        (2, "--baseline a=absent.npy a=good.npy"),
        (0, "--baseline a=absent.npy a=good.npy --allow-missing-baseline"),
    ]:
        assert main(["compare", *arguments.split()]) == status, arguments
    assert "statements" not in capsys.readouterr().out


def test_a_saved_baseline_knows_its_observations_again_and_quotes_none(tmp_path):
    def fit(rows, values=GOOD, observed=Y, labelled=True):
        labels = np.array(LABELS)[rows] if labelled else None
        return {"m": netcdf(tmp_path / "fit.nc", values[:, rows], observed[rows], labels)}

    early, shuffled = np.arange(100), np.random.default_rng(0).permutation(120)
    labelled = saved(tmp_path / "labelled.json", compare(fit(early)))
    plain = saved(tmp_path / "plain.json", compare(fit(early, labelled=False)))
    assert "site 7" not in labelled.read_text()
    assert str(Y[0]) not in labelled.read_text()
    drifted = np.where(np.arange(120) < 100, GOOD, GOOD - 30)
    for old, rows in ((labelled, shuffled), (plain, np.arange(120))):
        named = old is labelled
        results = apply_gate(fit(rows, labelled=named), old)
        assert exit_status(results) == 0
        assert "100 shared, 20 new" in " ".join(outcome.message for outcome in results.gate)
        failed = [each.rule for each in apply_gate(fit(rows, drifted, labelled=named), old).gate if not each.passed]
        assert failed == ["new rows"]
        with pytest.raises(InputError, match="their observed data differ"):
            apply_gate(fit(early, LOGGED, np.exp(Y), named), old)
    with pytest.raises(InputError, match="100 observations in one and 120"):
        apply_gate(fit(shuffled, labelled=False), plain)
    content = json.loads(labelled.read_text())
    content["observations"]["keys"] = ["cut"]
    labelled.write_text(json.dumps(content))
    with pytest.raises(InputError, match="damaged"):
        apply_gate(fit(early), labelled)


def test_single_precision_data_are_the_runs_data(tmp_path):
    y = Y + np.pi * 1e-7
    run = saved(tmp_path / "run.json", records.results({"m": exact_loo()}, records.data_record({"y": y}, used=())))
    assert "paired-by-values" in codes(compare(run, netcdf(tmp_path / "jax.nc", GOOD, y.astype(np.float32))))
    y[5] += 1e-3
    with pytest.raises(InputError, match="observed data differ"):
        compare(run, netcdf(tmp_path / "jax.nc", GOOD, y.astype(np.float32)))


@pytest.mark.parametrize("shifted", [LOGGED, GOOD - np.log(1000), GOOD + 0.5 * np.log(2 * np.pi)])
def test_a_constant_gap_gives_no_verdict_unless_the_scale_is_shown(tmp_path, shifted):
    plain, other = npy(tmp_path / "plain.npy", GOOD), npy(tmp_path / "other.npy", shifted)
    run = saved(tmp_path / "run.json", records.results({"m": exact_loo()}))
    ranking = compare(plain, other)
    mixed = saved(tmp_path / "mixed.json", compare(run, {"fit": plain}))
    for results in (
        ranking,
        compare(run, other),
        compare(saved(tmp_path / "again.json", ranking)),
        apply_gate(other, plain),
        apply_gate(other, run),
        apply_gate([run, {"fit": other}], mixed),
    ):
        assert exit_status(results) == 3
        assert "different scales" in verdict(results)
        assert "passed" not in verdict(results)
    assert exit_status(compare(plain, other, same_scale=True)) == 0
    trees = netcdf(tmp_path / "a.nc", GOOD), netcdf(tmp_path / "b.nc", shifted)
    assert exit_status(compare(*trees)) == 0
    assert exit_status(apply_gate(trees[1], trees[0])) == int(shifted.mean() < GOOD.mean())


def test_a_run_keeps_its_rules_when_it_is_printed_or_named(tmp_path):
    def run(name, scores, mean=0.0, **fields):
        return saved(tmp_path / name, records.results({"m": scores}, models={"m": records.model(a=mean)}, **fields))

    strict = run("strict.json", records.GOOD, thresholds={"max_shift": 1})
    printed = saved(tmp_path / "printed.json", compare(strict))
    assert [each.rule for each in apply_gate(run("a.json", records.GOOD, 3), printed).gate if not each.passed] == [
        "max_shift"
    ]
    failing = run("b.json", records.GOOD, checks={"recovery": Check(passed=False, required=True, summary="")})
    assert exit_status(apply_gate({"m": failing}, printed)) == 1
