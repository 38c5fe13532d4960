"""Other tools' files mean what their authors meant: Stan's names, warm-up and arrays, and netCDF's conventions."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from evaluate.comparing.test_compare import Y, codes, exact_loo, log_lik, netcdf, npy, scores

from bayeswf import InputError, compare

DRAWS = log_lik(draws=400)
WARMUP = DRAWS[:50] * np.linspace(30, 1.2, 50)[:, None]
NAMES = [f"log_lik.{at + 1}" for at in range(120)]
CMDSTAN = {"stan_version_major": 2, "model": "m_model", "method": "sample"}
RSTAN = {"stan_version_major": 2, "chain_id": 1, "iter": 450, "warmup": 50, "save_warmup": 1, "thin": 1}


def stan(path, values=DRAWS, settings=CMDSTAN, names=NAMES, adapted=None, **more):
    lines = [",".join(f"{value:.6g}" for value in row) for row in values]
    if adapted is not None:
        lines.insert(adapted, "# Adaptation terminated")
    comments = [f"# {key} = {value}" for key, value in (settings | more).items()]
    path.write_text("\n".join([*comments, ",".join(names), *lines, ""]))
    return path


def tree(path, values, dimensions=("site",), coords=None, encoding=None, group="log_likelihood", name="y", **groups):
    drawn = xr.Dataset({name: (("chain", "draw", *dimensions), values.reshape(2, -1, *values.shape[1:]))}, coords)
    whole, encoding = xr.DataTree.from_dict({group: drawn} | groups), {f"/{group}": {name: encoding or {}}}
    if path.suffix == ".nc":
        whole.to_netcdf(path, engine="h5netcdf", encoding=encoding)
    else:
        whole.to_zarr(path, encoding=encoding, consolidated=False, zarr_format=int(path.stem[-1]))
    return path


def assert_all_are_the_draws(*fits, count=None, **options):
    """WAIC of the plain matrix, row by row, in whatever order the first fit has."""
    results = compare(*fits, method="waic", **options)
    expected = np.log(np.exp(DRAWS).mean(0)) - DRAWS.var(0, ddof=1)
    assert len(scores(results)) == (count or len(fits))
    for score in scores(results).values():
        assert np.sort(score.pointwise.elpd) == pytest.approx(np.sort(expected), abs=1e-3)
        assert score.se_diff < 0.01
    return results


@pytest.mark.parametrize("first", range(8))
def test_a_grid_of_observations_pairs_however_it_is_laid_out(tmp_path, first):
    grid = DRAWS.reshape(-1, 10, 12)
    by_columns = grid.transpose(0, 2, 1).reshape(-1, 120)
    cells = [(row + 1, column + 1) for column in range(12) for row in range(10)]
    pd.DataFrame(by_columns, columns=[f"ll[{a},{b}]" for a, b in cells]).to_csv(tmp_path / "r.csv")
    fits = [
        stan(tmp_path / "stan.csv", by_columns, names=[f"log_lik.{a}.{b}" for a, b in cells]),
        tmp_path / "r.csv",
        tree(tmp_path / "grid.nc", grid, ("site", "day")),
        tree(tmp_path / "turned.nc", grid.transpose(0, 2, 1), ("day", "site")),
        tree(tmp_path / "unnamed.nc", grid.transpose(0, 2, 1), ("a", "b")),
        npy(tmp_path / "numpy.npy", DRAWS),
        npy(tmp_path / "loo.npy", by_columns),
        stan(tmp_path / "sorted.csv", DRAWS[:, np.argsort(NAMES)], names=sorted(NAMES)),
    ]
    for other in range(5):
        if other != first:
            assert_all_are_the_draws(fits[first], fits[other])


def test_labelled_axes_pair_in_any_order_and_other_grids_are_refused(tmp_path):
    grid, coords = DRAWS.reshape(-1, 10, 12), {"site": list("abcdefghij"), "day": np.arange(12) * 7}
    observed = xr.Dataset({"y": (("site", "day"), Y.reshape(10, 12))}, coords)
    one = tree(
        tmp_path / "a.nc", grid, ("site", "day"), coords, observed_data=observed.transpose().sortby(-observed.day)
    )
    backwards = {"site": coords["site"][::-1], "day": coords["day"].astype(np.float32)}
    two = tree(tmp_path / "b.nc", grid[:, ::-1].transpose(0, 2, 1), ("day", "site"), backwards, observed_data=observed)
    assert not codes(assert_all_are_the_draws(one, two)) & {"paired-by-position", "paired-by-values"}
    with pytest.raises(InputError, match="observed data differ at 120"):
        compare(one, tree(tmp_path / "c.nc", grid, ("site", "day"), coords, observed_data=observed + 1))
    with pytest.raises(InputError, match="10 by 12 in one and 6 by 20"):
        compare(one, tree(tmp_path / "d.nc", DRAWS.reshape(-1, 6, 20), ("a", "b")))


def test_a_variable_is_scored_or_refused_but_never_ignored(tmp_path):
    other = [name.replace("log_lik", "weight") for name in NAMES]
    both = stan(tmp_path / "both.csv", np.hstack([log_lik(3, 400), DRAWS]), names=NAMES + other)
    assert scores(compare(both))["both"].elpd == pytest.approx(exact_loo(3).sum(), abs=0.2)
    assert_all_are_the_draws(both, tree(tmp_path / "y.nc", DRAWS), variables=["weight"])
    two = netcdf(tmp_path / "two.nc", DRAWS, more={"z": DRAWS * 2})
    one = stan(tmp_path / "one.csv")
    assert_all_are_the_draws(two, one, variables=["y"])
    for fits, variables, cause in [
        ([both], ["wieght"], "Did you mean 'weight'"),
        ([both], ["weight", "height"], "named 'height'"),
        ([npy(tmp_path / "a.npy", DRAWS)], ["y"], "no variables to choose"),
        ([both, one], ["weight"], "this scores log_lik, but .*both.csv scores weight"),
        ([two, tmp_path / "y.nc"], ["y", "z"], "this scores y, but .*two.nc scores y, z"),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(*fits, variables=variables)


@pytest.mark.parametrize(
    ("files", "fits"),
    [
        ("m-202603141530-1-5f2a9c m-202603141530-2-5f2a9c", "m"),
        ("m-202603141530-01-5f2a9c m-202603141530-01-0011aa", "m-202603141530-5f2a9c m-202603141530-0011aa"),
        ("m-202603141530-1-k3_x9zqa m-202603141530-2-77abcdex", "m"),
        ("m-20260314153012_1 m-20260314153012_2 m-20260314154140_1", "m-20260314153012 m-20260314154140"),
        ("m-20260314153012 m-20260314153059", "m-20260314153012 m-20260314153059"),
        ("m-20260314153012", "m"),
        ("v1_1 v1_2 v2_chain1 v2_chain2", "v1 v2"),
        ("sales2024 sales2025", "sales2024 sales2025"),
    ],
)
def test_chains_are_joined_and_runs_are_not(tmp_path, files, fits):
    paths = [stan(tmp_path / f"{name}.csv", DRAWS[:100], seed=seed) for seed, name in enumerate(files.split())]
    assert scores(compare(*paths)).keys() == set(fits.split())


def test_files_that_claim_to_be_the_same_chain_are_rivals(tmp_path):
    for settings in (RSTAN | {"warmup": 0, "iter": 400}, CMDSTAN | {"seed": 1, "id": 1}):
        paths = [stan(tmp_path / f"model{number}.csv", settings=settings) for number in (1, 2)]
        assert scores(compare(*paths)).keys() == {"model1", "model2"}
        with pytest.raises(InputError, match="the same chain of two runs"):
            compare({"m": tmp_path})


def test_a_folder_may_hold_profiles_and_gradients(tmp_path):
    stan(tmp_path / "m-20260314153012_1.csv")
    stan(tmp_path / "m-20260314153012-diagnostic_1.csv", DRAWS[:, :4], names=["lp__", "a", "p_a", "g_a"])
    (tmp_path / "m-20260314153012-profile_1.csv").write_text("name,thread_id,total_time\nprior,1,0.1\n")
    assert_all_are_the_draws(tmp_path)


def test_saved_warm_up_is_never_scored(tmp_path):
    whole, saved = np.vstack([WARMUP, DRAWS]), {"num_warmup": 50, "num_samples": 400, "save_warmup": "true"}
    thinned = {"warmup": 148, "iter": 148 + 1198, "thin": 3}
    stan(tmp_path / "sampled_1.csv", whole[:, :1], names=["a"], adapted=50, **saved)
    generated = CMDSTAN | {"method": "generate_quantities", "fitted_params": "/gone/sampled_1.csv"}
    assert_all_are_the_draws(
        stan(tmp_path / "rstan.csv", whole, RSTAN, adapted=50),
        stan(tmp_path / "unmarked.csv", whole, RSTAN | thinned),
        stan(tmp_path / "said_saved.csv", DRAWS, RSTAN, adapted=0),
        stan(tmp_path / "said_unsaved.csv", whole, RSTAN, adapted=50, save_warmup=0),
        stan(tmp_path / "generated.csv", whole, generated),
        stan(tmp_path / "left_out.csv", DRAWS, generated),
        stan(tmp_path / "threads_1.csv", whole, generated, fitted_params="sampled.csv", num_chains=2),
        stan(tmp_path / "orphan.csv", DRAWS, generated, fitted_params="gone.csv"),
    )
    assert_all_are_the_draws(tmp_path, count=8)
    stan(tmp_path / "advi.csv", DRAWS[:, :1], names=["a"], method="variational")
    for cause, values, settings in [
        ("begins with warm-up draws", whole, generated | {"fitted_params": "gone.csv"}),
        ("begins with warm-up draws", whole[:400], generated),
        ("has 300 of its 400 draws", whole[:350], generated),
        ("has 300 of its 400 draws", whole[:350], RSTAN),
        ("may hold another warm-up", np.vstack([whole, whole]), RSTAN),
        ("method variational", DRAWS, generated | {"fitted_params": "advi.csv"}),
        ("method variational", DRAWS, {"stan_version_major": 2, "grad_samples": 1}),
        ("'many', and not a count", DRAWS, RSTAN | {"iter": "many"}),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(stan(tmp_path / "bad.csv", values, settings))


def test_the_sampler_is_judged_from_generated_quantities_and_from_tables_of_draws(tmp_path):
    stan(tmp_path / "sampled.csv", (np.arange(400) < 9)[:, None], names=["divergent__"])
    generated = stan(tmp_path / "scores.csv", method="generate_quantities", fitted_params="sampled.csv")
    frame = pd.DataFrame(np.vstack([DRAWS, log_lik(1.2, 400)]), columns=NAMES)
    frame.join(pd.Series(np.repeat([1, 2], 400), name=".chain")).to_csv(tmp_path / "draws.csv")
    for path, words in ((generated, "9 of 400 draws diverged"), (tmp_path / "draws.csv", "R-hat")):
        assert any(words in finding.message for finding in compare(path).findings)


def test_netcdf_and_zarr_are_decoded(tmp_path):
    packed = {"dtype": "int16", "scale_factor": 2e-4, "add_offset": -5, "_FillValue": -32768}
    assert_all_are_the_draws(
        tree(tmp_path / "packed.nc", DRAWS, encoding=packed),
        tree(tmp_path / "filled.nc", DRAWS, encoding={"_FillValue": -9999.0}),
        tree(tmp_path / "format2.zarr", DRAWS, encoding=packed),
        tree(tmp_path / "format3", DRAWS, encoding={"chunks": (1, 100, 7)}),
        tree(tmp_path / "nutpie.nc", DRAWS, group="posterior", name="log_lik"),
    )
    holed = np.where(np.arange(120) == 4, np.nan, DRAWS)
    for encoding in (packed, {"_FillValue": -9999.0}, {"_FillValue": None, "missing_value": -1.0}):
        with pytest.raises(InputError, match="observation 5 is nan"):
            compare(tree(tmp_path / "holed.nc", holed, encoding=encoding))
    next((tmp_path / "format3" / "log_likelihood" / "y" / "c" / "0" / "0").iterdir()).write_bytes(b"cut")
    with pytest.raises(InputError, match="not a zarr store that xarray can decode"):
        compare(tmp_path / "format3")


def test_dates_pair_where_another_axis_has_no_labels(tmp_path):
    grid, days = DRAWS.reshape(-1, 10, 12), pd.date_range("2024-01-01", periods=12)
    forwards = tree(tmp_path / "a.nc", grid, ("site", "day"), {"day": days})
    backwards = tree(tmp_path / "b.nc", grid[:, :, ::-1], ("site", "day"), {"day": days[::-1]})
    assert_all_are_the_draws(forwards, backwards, npy(tmp_path / "flat.npy", DRAWS))


def test_dates_pair_whatever_their_order_epoch_and_type(tmp_path):
    days, order = pd.date_range("2024-01-01", periods=120), np.random.default_rng(0).permutation(120)
    pd.DataFrame(DRAWS, columns=days.strftime("%Y-%m-%d")).iloc[:, ::-1].to_csv(tmp_path / "text.csv", index=False)
    first = tree(tmp_path / "a.nc", DRAWS, coords={"site": days})
    shuffled = tree(tmp_path / "b.nc", DRAWS[:, order], coords={"site": days[order].as_unit("s")})
    assert "paired-by-position" not in codes(assert_all_are_the_draws(first, shuffled, tmp_path / "text.csv"))
    with pytest.raises(InputError, match="only one of them has the observations 2024-04-30"):
        compare(first, tree(tmp_path / "later.nc", DRAWS, coords={"site": days + pd.Timedelta(days=1)}))
