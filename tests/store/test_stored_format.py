"""A run folder saved by the first release still opens, and still means the same."""

import shutil

import numpy as np
import pytest
from paths import FIXTURES

import bayeswf

FIXTURE = FIXTURES / "format-1"
RUN = FIXTURE / "run"


def test_the_restored_posterior_matches_the_stored_draws():
    run, tree = bayeswf.load_run(RUN), bayeswf.load_draws(RUN, "line")
    fit = run.fits["line"]
    assert run.results.migrated_from == 1
    means = {name: summary.mean for name, summary in run.results.models["line"].parameters.items()}
    assert {name: draws.mean() for name, draws in fit.parameters().items()} == pytest.approx(means)
    np.testing.assert_allclose(fit.log_lik(fit.rows).T, tree.log_likelihood["height"].values.reshape(fit.size, -1))


def test_it_serves_as_a_baseline_with_the_same_identities_and_folds():
    results = bayeswf.run_workflow(FIXTURE / "workflow.yaml", baseline=RUN).results
    assert [outcome.passed for outcome in results.gate] == [True]
    assert "every cell" in {finding.code: finding.message for finding in results.findings}["gate-old-baseline"]
    assert results.validation["kfold"].split == bayeswf.load_results(RUN).validation["kfold"].split


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("results.json", lambda old: old.replace(b'"format_version": 1', b'"format_version": 99'), "Upgrade bayeswf"),
        ("state.npz", lambda old: old[: len(old) // 2], "state.npz: this file is missing or damaged"),
        ("bayeswf-run.json", lambda old: old[:9], "bayeswf-run.json: this file is damaged"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(tmp_path, file, change, cause):
    copy = shutil.copytree(RUN, tmp_path / "run")
    (copy / file).write_bytes(change((copy / file).read_bytes()))
    with pytest.raises(bayeswf.InputError, match=cause):
        bayeswf.load_run(copy)
