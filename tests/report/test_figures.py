"""The report's plots: their ticks, their scale beside a hopeless model, factors, and files of their own."""

import numpy as np
import pytest
import records
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import stats

import bayeswf
from bayeswf.cli import main
from bayeswf.report.html import canvas, draws, estimates, scores
from bayeswf.report.html.lettering import Lettering, Style, Words

NOISE = np.random.default_rng(0).normal(size=(4, 50))


def words(plot):
    (lettering,) = plot.figure.findobj(Lettering)
    return lettering.pieces


def texts(plot):
    return [each.text for each in words(plot)]


def number(label):
    return float(label.replace("\N{MINUS SIGN}", "-"))


@pytest.mark.parametrize("logarithmic", [False, True])
def test_each_tick_stands_at_its_value(logarithmic):
    xs, ys = [-100, 0, 100], [2000, 1600, 1000]
    with canvas.drawing():
        sheet, (panel,) = canvas.panels(1, 1, 3)
        panel.dots(xs, ys, "red", 3)
        if logarithmic:
            panel.x.use_logarithms(beyond=10)
        plot = canvas.finish(sheet, "", "")
    dots = plot.figure.artists[0].get_xydata() * 72 * plot.figure.get_size_inches()
    below = {number(each.text): each.x for each in words(plot) if each.style.across == "center"}
    beside = {number(each.text): each.y for each in words(plot) if each.style.across == "right"}
    np.testing.assert_allclose(dots, [(below[x], beside[y]) for x, y in zip(xs, ys, strict=True)])
    assert dots[0, 0] < dots[2, 0] and dots[0, 1] > dots[2, 1]
    assert (dots[0, 1] - dots[1, 1]) / (dots[0, 1] - dots[2, 1]) == pytest.approx(0.4)
    assert (10 in below) == logarithmic


def test_a_band_breaks_where_it_is_undefined_and_the_scale_ignores_that():
    _, (panel,) = canvas.panels(1, 1, 3)
    panel.band(range(6), [0, 0, np.nan, 0, 0, 0], [1, 1, 50, 2, 2, np.inf], "red", alpha=1)
    assert [sorted(set(mark.x)) for mark in panel.marks] == [[0, 1], [3, 4]]
    assert panel.y.limits == pytest.approx((-0.1, 2.1))


@pytest.mark.parametrize("values", [[], [np.nan], [0], [7, 7], [-1e100, 1e100], [1e-200, 2e-200]])
def test_any_values_have_a_scale_with_ticks(values):
    with canvas.drawing():
        sheet, (panel,) = canvas.panels(1, 1, 3)
        panel.line(values, values, "red")
        canvas.finish(sheet, "", "")
    shares = panel.x.shares(np.array(values, dtype=float))
    assert len(panel.x.ticks.labels) > 1 and not (np.abs(shares - 0.5) > 0.5).any()


def test_dates_are_named():
    _, (panel,) = canvas.panels(1, 1, 3)
    days = np.array(["2023-11-01", "2024-03-01"], dtype="datetime64[D]").astype(float)
    panel.line(days, 0, "red")
    panel.x.use_dates(8)
    assert panel.x.ticks.labels == ["Nov", "Dec", "2024", "Feb", "Mar"]
    np.testing.assert_allclose(panel.x.shares(days), np.take(panel.x.ticks.shares, [0, -1]))


@pytest.mark.parametrize(("across", "angle"), [("left", 0), ("center", 0), ("right", 0), ("right", 90)])
def test_text_in_pixels_stands_at_its_anchor(across, angle):
    with canvas.drawing():
        figure = Figure(figsize=(2, 2), dpi=144)
        figure.add_artist(Lettering([Words("HUMBLE H", 72, 72, Style(across, angle=angle))]))
        (picture := FigureCanvasAgg(figure)).draw()
    y, x = np.divide(np.nonzero(np.asarray(picture.buffer_rgba())[::-1, :, 0] < 128), 2)
    along, up = (y, x) if angle else (x, y)
    assert np.interp(
        {"left": 0, "center": 0.5, "right": 1}[across], [0, 1], [along.min(), along.max()]
    ) == pytest.approx(72, abs=2)
    assert (up.min() + up.max()) / 2 == pytest.approx(72, abs=1.5)


@pytest.mark.parametrize(("losses", "on_scale"), [([0.1, 0.3, 90], 3), ([0.1, 0.3, 0.9], 4), ([90, 95, 99], 4)])
def test_a_hopeless_model_does_not_flatten_the_others(losses, on_scale):
    pointwise = {f"m{at}": NOISE[at] / 10 - loss for at, loss in enumerate([0, *losses])}
    with canvas.drawing():
        (plot,) = scores.comparison(records.results(pointwise).validation["loo"])
    left, deficit = plot.sheet.panels[0].x.limits[0], (pointwise["m0"] - pointwise[f"m{on_scale - 1}"]).sum()
    assert -1.5 * deficit < left < -deficit
    assert set(pointwise) <= set(texts(plot))
    assert sum("\N{LEFTWARDS ARROW}" in text for text in texts(plot)) == 4 - on_scale


def test_estimates_keep_factors_and_leave_out_group_effects():
    both = {"Intercept": 1, "b_arm[low]": 2, "b_arm[high]": 3}
    mixed = records.model(**both, **{"r_g[a]": 0, "r_g[b]": 1}).model_copy(update={"group_effects": ("r_g",)})
    with canvas.drawing():
        _, plot = estimates.across_models({"mixed": mixed, "plain": records.model(**both | {"b_arm[low]": 7})})
    (panel,) = plot.sheet.panels
    assert panel.title == "b_arm" and {"low", "high"} <= set(texts(plot))
    dots = [mark.x.tolist() for mark in panel.marks if mark.kind == "dots"]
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
