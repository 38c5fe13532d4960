"""The report's plots: their ticks, their scale beside a hopeless model, factors, and files of their own."""

import numpy as np
import pytest
import records
from scipy import stats

import bayeswf
from bayeswf.cli import main
from bayeswf.report.html import canvas, draws, estimates, scores

NOISE = np.random.default_rng(0).normal(size=(4, 50))


def texts(plot):
    return [text.get_text() for holder in (plot.figure, *plot.figure.axes) for text in holder.texts]


@pytest.mark.parametrize("scale", ["linear", "symlog"])
def test_each_tick_stands_at_its_value(scale):
    with canvas.drawing():
        figure, (axes,) = canvas.panels(1, 1, 3)
        axes.plot([-30, 170], [2000, 1000])
        axes.set_xscale(scale)
        axes.xaxis.set_major_formatter("x{x:g}")
        axes.yaxis.set_major_formatter("y{x:g}")
        axes.invert_yaxis()
        canvas.finish(figure, "", "")
    assert len(figure.texts) > 5
    for text in figure.texts:
        side, value = "xy".index(text.get_text()[0]), float(text.get_text()[1:].replace("\N{MINUS SIGN}", "-"))
        place = figure.transFigure.transform(text.get_position())[side]
        assert place == pytest.approx(axes.transData.transform([value, value])[side])


@pytest.mark.parametrize(("losses", "on_scale"), [([0.1, 0.3, 90], 3), ([0.1, 0.3, 0.9], 4), ([90, 95, 99], 4)])
def test_a_hopeless_model_does_not_flatten_the_others(losses, on_scale):
    pointwise = {f"m{at}": NOISE[at] / 10 - loss for at, loss in enumerate([0, *losses])}
    with canvas.drawing():
        (plot,) = scores.comparison(records.results(pointwise).validation["loo"])
    left, deficit = plot.figure.axes[0].get_xlim()[0], (pointwise["m0"] - pointwise[f"m{on_scale - 1}"]).sum()
    assert -1.5 * deficit < left < -deficit
    assert set(pointwise) <= set(texts(plot))
    assert sum("\N{LEFTWARDS ARROW}" in text for text in texts(plot)) == 4 - on_scale


def test_estimates_keep_factors_and_leave_out_group_effects():
    both = {"Intercept": 1, "b_arm[low]": 2, "b_arm[high]": 3}
    mixed = records.model(**both, **{"r_g[a]": 0, "r_g[b]": 1}).model_copy(update={"group_effects": ("r_g",)})
    with canvas.drawing():
        _, plot = estimates.across_models({"mixed": mixed, "plain": records.model(**both | {"b_arm[low]": 7})})
    (axes,) = plot.figure.axes
    assert axes.get_title() == "b_arm" and {"low", "high"} <= set(texts(plot))
    dots = [each.get_offsets()[:, 0].tolist() for each in axes.collections if len(each.get_offsets()) > 1]
    assert dots == [[2, 3], [7, 3]]


@pytest.mark.parametrize("law", [stats.norm(), stats.halfnorm(), stats.uniform()])
def test_a_density_is_the_true_one_up_to_its_bounds(law):
    grid, heights = draws.density(law.ppf((np.arange(4000) + 0.5) / 4000))
    np.testing.assert_allclose(heights, law.pdf(grid), atol=0.02)


@pytest.mark.parametrize(("form", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_each_plot_is_saved_under_a_safe_name(tmp_path, form, start):
    results = records.results({"../Good $\\x": records.GOOD, "poor": records.POOR})
    (tmp_path / "r.json").write_text(results.model_dump_json())
    assert main(["report", str(tmp_path / "r.json"), "--figures", str(tmp_path / "a/b"), "--figure-format", form]) == 0
    names = ["comparison-distance-from-the-best", "comparison-where-good-x-gains-and-loses"]
    assert sorted(path.name for path in (tmp_path / "a/b").iterdir()) == [f"{name}.{form}" for name in names]
    assert all(path.read_bytes().startswith(start) for path in (tmp_path / "a/b").iterdir())


def test_a_bad_place_or_format_is_refused_before_drawing(tmp_path):
    results = records.results({"good": records.GOOD})
    (tmp_path / "file").touch()
    for options in ({"figures": tmp_path / "file"}, {"figures": tmp_path, "figure_format": "gif"}):
        with pytest.raises(bayeswf.InputError):
            bayeswf.write_report(results, tmp_path / "page.html", **options)
    assert not (tmp_path / "page.html").exists()
