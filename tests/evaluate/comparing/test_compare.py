"""`compare` on files written by CmdStan, PyMC, ArviZ 0.x and 1.x, NumPy and pandas, and on bayeswf's own results."""

import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import records
import xarray as xr
from paths import FIXTURES

from bayeswf import InputError, compare, exit_status
from bayeswf.cli import main
from bayeswf.core.results import Evidence, Validation
from bayeswf.models.stored import matrix, source
from bayeswf.store.results_file import to_json

FOREIGN = FIXTURES / "foreign"
Y = records.COLUMNS["y"]
LABELS = [f"site {at * 7 % 120}" for at in range(120)]


def log_lik(sigma=1.0, draws=1000):
    """Draws by observations, for normal data with a flat prior on their mean."""
    mu = np.random.default_rng(1).normal(Y.mean(), sigma / len(Y) ** 0.5, (draws, 1))
    return -0.5 * ((Y - mu) / sigma) ** 2 - math.log(sigma * (2 * math.pi) ** 0.5)


def exact_loo(sigma=1.0):
    others, variance = (Y.sum() - Y) / (len(Y) - 1), sigma**2 * len(Y) / (len(Y) - 1)
    return -0.5 * (Y - others) ** 2 / variance - 0.5 * math.log(2 * math.pi * variance)


def netcdf(path, values=None, observed=Y, labels=None, more=None, **groups):
    values = log_lik() if values is None else values
    coords = {} if labels is None else {"site": labels}
    variables = {"y": values} | (more or {})
    drawn = {name: (("chain", "draw", "site"), v.reshape(2, -1, v.shape[1])) for name, v in variables.items()}
    groups = {"log_likelihood": xr.Dataset(drawn, coords)} | groups
    if observed is not None:
        groups["observed_data"] = xr.Dataset({"y": ("site", observed)}, coords)
    encoding = {"/log_likelihood": {name: {"zlib": True, "chunksizes": (1, 100, 7)} for name in variables}}
    xr.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf", encoding=encoding)
    return path


def saved(path, run):
    path.write_text(to_json(run))
    return path


def npy(path, values):
    np.save(path, values)
    return path


def scores(results):
    return next(iter(results.validation.values())).models


def codes(results):
    return {finding.code for finding in results.findings}


def test_cmdstan_chains_are_joined_and_scored_as_r_does():
    files = sorted(FOREIGN.glob("*.csv"))
    loo, waic = scores(compare(*files)), scores(compare(*files, method="waic"))
    assert list(loo) == ["slope", "flat"]
    # The tail's length comes from another estimate of the relative efficiency, hence the looser match for loo.
    assert [loo["slope"].elpd, loo["flat"].elpd] == pytest.approx([-26.003864, -36.485002], abs=0.02)
    assert [waic["slope"].elpd, waic["flat"].elpd] == pytest.approx([-25.875649, -36.472829], abs=1e-6)
    assert waic["slope"].se == pytest.approx(2.10716028)


def test_every_spelling_of_several_chains(tmp_path):
    one, two = (shutil.copy(FOREIGN / f"slope_{chain}.csv", tmp_path) for chain in (1, 2))
    spellings = [[f"m={one}", f"m={two}"], [f"m={one},{two}"], [f"m={tmp_path}/slope_*.csv"], [{"m": tmp_path}]]
    assert {scores(compare(*fits))["m"].elpd for fits in spellings} == {scores(compare(one, two))["slope"].elpd}


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_pymc_and_both_arviz_formats_mix_with_cmdstan():
    from arviz_stats import loo

    results = compare(FOREIGN / "pymc6.nc", FOREIGN / "arviz0.nc", f"stan={FOREIGN}/flat_*.csv")
    found = scores(results)
    assert found["arviz0"].elpd == pytest.approx(-36.481088, abs=0.02)  # what ArviZ 0.23 makes of its own file
    with xr.open_datatree(FOREIGN / "pymc6.nc") as tree:
        assert found["pymc6"].elpd == pytest.approx(loo(tree).elpd, abs=0.02)
    notes = {finding.code: finding.message for finding in results.findings}
    assert "arviz0" in notes["paired-by-values"]
    assert "stan" in notes["paired-by-position"]


def test_compare_imports_neither_pymc_nor_xarray():
    heavy = "{'pymc', 'xarray', 'arviz', 'pandas', 'scipy'} & set(sys.modules)"
    code = f"import sys; from bayeswf.cli import main; main(sys.argv[1:]); print({heavy})"
    arguments = ["compare", FOREIGN / "pymc6.nc", FOREIGN / "flat_1.csv"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    assert "Verdict" in done.stdout
    assert done.stdout.endswith("set()\n")


def test_all_formats_give_the_closed_form_whatever_the_panels(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "PANEL_CELLS", 17_000)
    monkeypatch.setattr(matrix, "PANEL_CELLS", 170_000)
    monkeypatch.setattr("bayeswf.core.arrays.BLOCK_CELLS", 3000)
    values, frame = log_lik(), pd.DataFrame(log_lik())
    npy(tmp_path / "c.npy", values)
    npy(tmp_path / "fortran.npy", np.asfortranarray(values))
    npy(tmp_path / "chains.npy", values.reshape(2, 500, -1))
    npy(tmp_path / "r_array.npy", values.reshape(2, 500, -1).swapaxes(0, 1))
    netcdf(tmp_path / "arviz.nc")
    np.savetxt(tmp_path / "bare.csv", values, delimiter=",")
    frame.to_csv(tmp_path / "pandas.csv")
    frame.to_csv(tmp_path / "counted.tsv", index=False, sep="\t")
    frame.set_axis(LABELS, axis=1).to_csv(tmp_path / "labelled.csv", index=False, encoding="utf-8-sig")
    frame.rename(columns=lambda at: f"log_lik[{at + 1}]").assign(mu=3).to_csv(tmp_path / "draws.csv", index=False)
    found = scores(compare(*tmp_path.iterdir()))
    assert len(found) == 10
    for score in found.values():
        assert score.elpd == pytest.approx(exact_loo().sum(), abs=4 * score.mcse)
        assert score.pointwise.elpd == pytest.approx(found["c"].pointwise.elpd, abs=1e-3)


def test_labelled_observations_pair_in_any_order(tmp_path):
    order = np.random.default_rng(0).permutation(120)
    first = netcdf(tmp_path / "a.nc", labels=LABELS)
    second = netcdf(tmp_path / "b.nc", log_lik()[:, order], Y[order], np.array(LABELS)[order])
    results = compare(first, second)
    assert [score.se_diff for score in scores(results).values()] == pytest.approx([0, 0], abs=1e-9)
    assert not codes(results) & {"paired-by-position", "paired-by-values"}


def test_runs_pair_by_identity_and_mix_with_other_fits(tmp_path):
    order = np.random.default_rng(0).permutation(120)
    shuffled = records.data_record({name: values[order] for name, values in records.COLUMNS.items()})
    old = saved(tmp_path / "old.json", records.results({"m": exact_loo(), "wide": exact_loo(3)}))
    new = saved(tmp_path / "new.json", records.results({"m": exact_loo()[order]}, shuffled))
    results = compare(old, new, {"pymc": netcdf(tmp_path / "a.nc", observed=Y.astype(np.float32).round(6))})
    found = scores(results)
    assert found.keys() == {"old/m", "new/m", "wide", "pymc"}
    assert found["old/m"].pointwise == found["new/m"].pointwise
    assert found["wide"].se_diff == pytest.approx((exact_loo(3) - exact_loo()).std(ddof=1) * 120**0.5, rel=0.01)
    assert "paired-by-values" in codes(results)


def test_marginal_likelihoods_of_two_runs(tmp_path):
    def evidence(name, value):
        entry = Evidence(log_marginal_likelihood=value, mcse=0.01, log_bf=0, reliable=True)
        validation = {"bayes_factor": Validation(unit="data", n=1, best=name, trusted=True, models={name: entry})}
        run = records.results({name: records.GOOD}).model_copy(update={"validation": validation})
        return saved(tmp_path / f"{name}.json", run)

    found = scores(compare(evidence("a", -50 - math.log(9)), evidence("b", -50)))
    assert [(name, entry.posterior_probability) for name, entry in found.items()] == [
        ("b", pytest.approx(0.9)),
        ("a", pytest.approx(0.1)),
    ]


def test_several_variables_need_a_choice(tmp_path):
    path = netcdf(tmp_path / "two.nc", more={"z": log_lik(2)})
    with pytest.raises(InputError, match=r"several log-likelihoods: y, z\.\nChoose with --variable"):
        compare(path)
    assert scores(compare(path, variables=["z"]))["two"].elpd == pytest.approx(exact_loo(2).sum(), abs=0.1)
    joint = compare(path, npy(tmp_path / "sum.npy", (log_lik() + log_lik(2)).reshape(2, 500, -1)), variables=["y", "z"])
    assert scores(joint)["two"].pointwise == scores(joint)["sum"].pointwise


def test_chains_that_disagree_or_diverge_are_unreliable(tmp_path):
    apart = npy(tmp_path / "apart.npy", np.stack([log_lik(1, 500), log_lik(1.2, 500)]))
    stats = xr.Dataset({"diverging": (("chain", "draw"), np.arange(1000).reshape(2, -1) < 30)})
    for path, words in ((apart, "R-hat"), (netcdf(tmp_path / "a.nc", sample_stats=stats), "30 of 1000 draws diverged")):
        results = compare(path)
        assert exit_status(results) == 3
        assert any(words in finding.message for finding in results.findings)


def edited(tmp_path, change):
    (path := tmp_path / "edited.csv").write_text(change((FOREIGN / "slope_1.csv").read_text()))
    return [path]


def text(path, content):
    path.write_text(content)
    return [path]


def with_nan():
    values = log_lik()
    values[4, 16] = np.nan
    return values


def run(path, **fields):
    return saved(path / f"{fields.get('method', 'run')}.json", records.results({"m": records.GOOD}, **fields))


def kfold(path, split):
    units = {"rows": tuple(range(120)), "split": tuple(map(str, split))}
    return saved(path, records.results({"m": records.GOOD}, method="kfold", units=units))


ROWS = np.arange(120)
REFUSALS = {
    "120 observations in one and 119": lambda p: [netcdf(p / "a.nc"), npy(p / "b.npy", log_lik()[:, 1:])],
    "differ at 120 of 120 observations": lambda p: [netcdf(p / "a.nc"), netcdf(p / "b.nc", observed=np.exp(Y))],
    "in different orders": lambda p: [netcdf(p / "a.nc"), netcdf(p / "b.nc", observed=Y[::-1])],
    "only one of them has the observations new": lambda p: [
        netcdf(p / "a.nc", labels=LABELS),
        netcdf(p / "b.nc", labels=[*LABELS[1:], "new"]),
    ],
    "at 1 of 120 observations, such as line 7": lambda p: [
        run(p),
        netcdf(p / "b.nc", observed=np.where(ROWS == 5, 2, Y)),
    ],
    "their scale differ from y": lambda p: [run(p), netcdf(p / "b.nc", observed=np.exp(Y))],
    "they share 119 of their 120 and 120 rows": lambda p: [
        run(p),
        saved(p / "b.json", records.results({"m": Y}, records.data_record({"y": np.r_[9, Y[1:]]}, used=()))),
    ],
    "different methods: run by loo, waic by waic": lambda p: [run(p), run(p, method="waic")],
    "gives loo or waic, not kfold": lambda p: [run(p, method="kfold"), netcdf(p / "a.nc")],
    "the split differs": lambda p: [kfold(p / "a.json", ROWS % 5), kfold(p / "b.json", ROWS // 24)],
    "observation 17 is nan in draw 5": lambda p: [npy(p / "a.npy", with_nan())],
    "looks transposed": lambda p: [npy(p / "a.npy", log_lik().T)],
    "needs 100 draws": lambda p: [npy(p / "a.npy", log_lik()[:20])],
    "not a whole .npy array": lambda p: [npy(p / "a.npy", np.array([{}], dtype=object))],
    "no log_likelihood group": lambda p: [xr.Dataset({"a": 1}).to_netcdf(p / "a.nc", engine="h5netcdf") or p / "a.nc"],
    "not a netCDF-4 file": lambda p: text(p / "a.nc", "CDF"),
    "no pointwise log-likelihood": lambda p: edited(p, lambda csv: csv.replace("log_lik", "y_rep")),
    "has 200 of its 300 draws": lambda p: edited(p, lambda csv: "\n".join(csv.splitlines()[:-105])),
    "Is the file cut short": lambda p: edited(p, lambda csv: csv[: csv.index("\n", 9000) - 30]),
    "Stan's method variational": lambda p: edited(
        p, lambda csv: csv.replace("method = sample", "method = variational")
    ),
    "not a chain of the same model and data": lambda p: [f"m={FOREIGN}/*_1.csv"],
    "given twice": lambda p: [FOREIGN / "flat_1.csv"] * 2,
    r"line 3 \(column 2\): 'NA' is not a number": lambda p: text(p / "a.csv", "a,b\n-1,-2\n-1,NA\n"),
    "not a row of cells": lambda p: text(p / "a.csv", "-1.25;" * 30_000),
    "holds no draws": lambda p: text(p / "a.csv", ""),
    "kind of file is not known": lambda p: text(p / "a.pkl", ""),
    "no such file": lambda p: [p / "absent.nc"],
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_the_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        compare(*REFUSALS[cause](tmp_path))


def test_the_command(tmp_path, capsys):
    narrow, wide = npy(tmp_path / "a.npy", log_lik()), npy(tmp_path / "b.npy", log_lik(3))
    assert main(["compare", f"narrow={narrow}", str(wide), "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["validation"]["loo"]["best"] == "narrow"
