"""The HTML report: what it holds, that it needs nothing else, and that its curves are right. Data are simulated."""

import base64
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import records
import yaml

import bayeswf
from bayeswf.cli import main
from bayeswf.core.results import Band, Check, Finding, ModelResult, Pointwise, Results, Trouble
from bayeswf.report import html
from bayeswf.report.html import canvas, draws, estimates
from bayeswf.run.predict import curves

BEST, GROUP = "pooled", "$\\frac{$<b>"


class Page(HTMLParser):
    """`plots` holds the text inside each image, by its title."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text, self.plots, self.links = set(), "", {}, []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        found = dict(attributes)
        self.links += [found[key][:26] for key in ("src", "href") if key in found]
        if tag == "img":
            image = ElementTree.fromstring(base64.b64decode(found["src"].partition(",")[2]))
            title = found["alt"].removeprefix("Plot: ")
            self.plots[title] = self.plots.get(title, "") + "".join(image.itertext())

    def handle_data(self, data):
        self.text += data


def run(folder, frame, workflow, data=None):
    pd.DataFrame(frame).to_csv(folder / "data.csv", index=False)
    workflow = {"data": {"path": "data.csv", **(data or {})}, "validation": "none", **workflow}
    (folder / "w.yaml").write_text(yaml.safe_dump(workflow, sort_keys=False))
    bayeswf.run_workflow(folder / "w.yaml", out=folder / "run")
    (folder / "data.csv").unlink()
    return bayeswf.load_run(folder / "run")


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("report")
    x = np.tile(np.arange(8.0), 2)
    frame = {"g": np.repeat([GROUP, "中"], 8), "x": x, "y": np.repeat([0, 3], 8) + x + rng.normal(size=16)}
    checks = [{"fake_data": {"repeats": 2}}, {"sbc": {"simulations": 20}}, {"model_recovery": {"repeats": 2}}]
    checks += ["prior_predictive", "posterior_predictive", "prior_sensitivity"]
    models = {
        BEST: {"model": "chain ~ normal(0, 3)\na[g] ~ normal(chain, 2)\ny ~ normal(a[g] + x, 1)", "checks": checks},
        "apart": {"model": "a[g] ~ normal(0, 10)\ny ~ normal(a[g] + 0.8 * x, 1)"},
    }
    return folder, run(folder, frame, {"models": models, "validation": "loo"})


def test_the_page_has_every_plot_needs_nothing_and_keeps_text_as_text(grouped, capsys):
    folder, saved = grouped
    assert main(["report", str(folder / "run"), "--title", "<i>mine"]) == 0
    assert capsys.readouterr().out.strip() == str(folder / "run" / "report.html")
    page = Page((folder / "run" / "report.html").read_text("utf-8"))
    assert page.plots.keys() == {
        *("Distance from the best", f"Where {BEST} gains and loses", "Pareto k", "y along x", "Shrinkage"),
        *("Parameters by model", "Factors by model", "Effects by level", "Posteriors", "Traces", "Pairs"),
        "y, row by row",  # x is an offset in the best model, which so has no curve and no effect
        *("Data and simulations", "Statistics", "Recovery", "Ranks", "Power-scaling", "Which model wins"),
    }
    assert page.text.index(bayeswf.verdict(saved.results)) < page.text.index("elpd_diff")
    assert not page.tags & {"script", "i", "link"} and "<i>mine" in page.text
    assert all(re.match("#|data:image/svg", link) for link in page.links)
    assert BEST in page.plots["Distance from the best"] and GROUP in page.plots["y along x"]
    assert "chain" in page.plots["Pairs"] and "a[中]" in page.plots["Traces"]


def test_curves_are_the_posteriors_quantiles_by_group(grouped):
    fit = grouped[1].fits["apart"]
    (plot,) = curves.fitted(fit, curves.grouping([fit]))
    for panel, level in zip(plot.panels, [GROUP, "中"], strict=True):
        precision = 8 + 1 / 100
        mean = (panel.data_y - 0.8 * panel.data_x).sum() / precision + 0.8 * panel.x
        assert panel.title == f"g = {level}"
        for band, sd in ((panel.expected, precision**-0.5), (panel.predicted, (1 + 1 / precision) ** 0.5)):
            z = (band - mean) / sd
            assert np.abs(z.T - [-1.645, 0, 1.645]).max() < 4 * 2.12 / 1500**0.5


def test_an_ode_is_drawn_between_its_rows_with_each_dose_once(tmp_path):
    t = np.array([0.0, 1, 4, 8])
    frame = {"t": t, "dose": [5, 0, 0, 0], "y": 5 * np.exp(-t / 2)}
    ode = {"start": 0, "states": {"A": {"initial": 0, "rate": "-k * A"}}, "doses": {"state": "A", "amount": "dose"}}
    models = {"m": {"model": "k ~ lognormal(0, 1)\ny ~ normal(A, 0.1)", "ode": ode}}
    fit = run(tmp_path, frame, {"models": models}, {"time": "t"}).fits["m"]
    (panel,) = curves.fitted(fit, None)[0].panels
    assert len(panel.x) > 100
    assert panel.expected[1] == pytest.approx(5 * np.exp(-np.median(fit.parameters()["k"]) * panel.x), rel=0.02)


def test_results_alone_give_fewer_plots_and_no_other_file_is_replaced(tmp_path):
    results = records.results({"good": records.GOOD, "<script>$\\x$": records.POOR})
    (tmp_path / "old.json").write_text(results.model_dump_json())
    first = bayeswf.write_report(tmp_path / "old.json").read_text("utf-8")
    assert Page(first).plots.keys() == {"Distance from the best", "Where good gains and loses"}
    assert "<script>$\\x$" in Page(first).plots["Distance from the best"] and "script" not in Page(first).tags
    assert "need the run's draws" in Page(first).text
    assert bayeswf.write_report(tmp_path / "old.json").read_text("utf-8") == first
    shutil.copy(tmp_path / "old.json", tmp_path / "mine.html")
    for out in ("mine.html", "old.json", "none/report.html", "."):
        assert main(["report", str(tmp_path / "old.json"), "--out", str(tmp_path / out)]) == 2
    assert (tmp_path / "mine.html").read_text() == results.model_dump_json()


def test_a_workflow_is_not_taken_for_its_run(grouped, capsys):
    assert main(["report", str(grouped[0] / "w.yaml")]) == 2
    assert "this is a workflow, not its run" in capsys.readouterr().err


def test_images_lose_fine_digits_and_unlabelled_ticks_but_no_text():
    title = '<path d="1.23456" 7.891'
    with canvas.drawing():
        sheet, grid = canvas.panels(5, 3, 1, sharex=True, sharey=True)
        grid[0].band([0, 1 / 3], [0, 1 / 7], [1, 2], canvas.BLUE, alpha=1)
        grid[0].title = title
        image = ElementTree.fromstring(base64.b64decode(canvas.finish(sheet, "", "").source.partition(",")[2]))
    assert title in "".join(image.itertext())
    assert not any(re.search(r"\.\d\d", each.get("d", "")) for each in image.iter())
    labels = [text.strip() for text in image.itertext()]
    assert (labels.count("0.3"), labels.count("2.0")) == (3, 2)  # under each column, and beside each row


def test_a_large_run_makes_a_small_page():
    rng, rows = np.random.default_rng(2), 100_000
    pointwise = Pointwise(elpd=rng.normal(size=rows).tolist(), pareto_k=[np.inf, np.nan, *rng.random(rows - 2) / 2])
    bands = (Band(name="good", upper=0.7, count=rows, min_ess=900, count_after=rows),)
    troubles = [Trouble(unit=k, label=str(k), k_before=0.9, k_after=0.9, repair=None) for k in range(0, rows, 10)]
    rival = records.score(pointwise.elpd, bands=bands, troubles=troubles).model_copy(update={"pointwise": pointwise})
    big = records.model(**{name: k for k in range(5000) for name in (f"a[{k}]", f"b{k}")})
    data = records.data_record({"y": rng.normal(size=rows), "x": np.zeros(rows)})
    results = records.results({"big": rng.normal(1, size=rows), "rival": rival}, data, models={"big": big})
    source = html.render("large", results, html.Exhibits()).text
    assert {"Pareto k", "Effects by level", "Where big gains and loses"} <= Page(source).plots.keys()
    assert len(source) < 1_500_000


def test_a_run_in_which_nothing_could_be_fitted_says_so():
    failure = Finding(code="fit-failed", severity="error", model="m", message="No draws\x1b could be made.")
    model = ModelResult(checks={name: Check(passed=False, summary="Not run.") for name in html.checks._PLOTS})
    page = Page(html.render("none", Results(rows=3, models={"m": model}, findings=(failure,)), html.Exhibits()).text)
    assert "cannot tell" in page.text and "No draws\\x1b could" in page.text and not page.plots


def test_shrinkage_adds_a_deviation_to_its_centre_and_never_mixes_scales():
    lines = ["b_x[g] ~ normal(0, 5)", "y ~ normal(b_x[g] * x, 1)"]
    apart = records.model(*lines, **{"b_x[a]": 1, "b_x[b]": 5})
    levels = {"b_x": 3, "sd": 1, "r_g_x[a]": -1, "r_g_x[b]": 1}
    pooled = records.model("r_g_x[g] ~ normal(0, sd)", "y ~ normal(b_x * x + r_g_x[g] * x, 1)", **levels)
    (pull,) = estimates._pulls(apart, pooled)
    assert (pull.unpooled.tolist(), pull.pooled.tolist()) == ([1, 5], [2, 4])
    logged = records.model("r_g_x[g] ~ normal(0, sd)", "log(y) ~ normal(b_x * x + r_g_x[g] * x, 1)", **levels)
    results = records.results({"a": records.GOOD})
    for other, count in ((pooled, 1), (logged, 0), (apart, 0)):
        with canvas.drawing():
            assert len(list(estimates.shrinkage({"apart": apart, "other": other}, results))) == count


def test_pairs_mark_the_divergent_draws():
    values = dict(zip("ab", np.random.default_rng(3).normal(size=(2, 400)), strict=True))
    marked = np.isin(np.arange(400), [5, 250, 399])
    with canvas.drawing():
        plot = draws._pairs(values, draws._kept(marked, chains=2), marked, None)
    image = ElementTree.fromstring(base64.b64decode(plot.source.partition(",")[2]))
    assert sum(f"fill: {canvas.RED}" in each.get("style", "") for each in image.iter()) == 3


def test_thinning_keeps_every_divergence():
    diverging = np.isin(np.arange(20_000), [7, 10_003, 19_998])
    kept = draws._kept(diverging, chains=2)
    assert kept.shape[1] < draws.MOST_DRAWS + 10
    assert kept[diverging[kept]].tolist() == [7, 10_003, 19_998]
