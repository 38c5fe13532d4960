"""A Python model cannot read its own answer, outlive an edit in the cache, or depend on PyTensor's settings."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from modelling import write
from scipy import stats

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import Encoding
from bayeswf.models.pymc.excerpt import excerpt
from bayeswf.models.pytensor_config import import_pymc
from bayeswf.run.runner import prepare

RNG = np.random.default_rng(3)
COLUMNS = {
    "t": np.arange(16),
    "y": RNG.normal(5, 1, 16).round(3),
    "z": RNG.normal(5, 1, 16).round(3),
    "g": np.arange(16) % 4,
    "won": RNG.integers(0, 9, 16),
    "lost": RNG.integers(1, 9, 16),
}
LFO = [{"lfo": {"last": 4}}]


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    import_pymc()
    monkeypatch.setattr("bayeswf.models.pymc.reuse.SPREAD_ROWS", 3)


def prepared(folder, body, validation=LFO, columns=COLUMNS):
    head = "import numpy as np, pymc as pm, pytensor, pytensor.tensor as pt\n"
    head += "def build(data):\n    with pm.Model() as model:\n"
    body = f"y, b = data.y, pm.Normal('b')\n{body}\n"
    (folder / "m.py").write_text(f"{head}{textwrap.indent(body, ' ' * 8)}    return model\n")
    return prepare(write(folder, columns, {"m": {"python": "m.py:build"}}, {"time": "t"}, validation=validation))


def regression(predictor):
    return f"pm.Normal('y', b * pt.as_tensor({predictor}), observed=y)"


@pytest.mark.parametrize(
    "body",
    [
        regression("y.rolling(3, min_periods=1).max()"),
        regression("y.shift(1).bfill()"),
        regression("(np.cumsum(y) / (data.t + 1) - y.mean()) / y.std()"),
        "y = pm.Data('given', y)\n" + regression("pt.cumsum(y)"),
        regression("pm.Normal('state', y.to_numpy(), 0.1)"),
        "pm.Normal('z', b * y.to_numpy(), observed=data.z)\n" + regression("data.z"),
        "n = data.won + data.lost\npm.Binomial('won', n, logit_p=b * data.lost.to_numpy(), observed=data.won)",
    ],
)
def test_a_row_that_helps_to_predict_itself_is_refused(tmp_path, body):
    with pytest.raises(InputError, match=r"model 'm', a row's own .* at line"):
        prepared(tmp_path, body)


@pytest.mark.parametrize(
    ("body", "validation", "warns"),
    [
        (regression("y.shift(1).ewm(span=4).mean().fillna(5)"), LFO, False),
        (regression("(np.cumsum(y) - y) / 7"), [*LFO, "loo"], True),
        (regression("np.roll(y, 1)"), "loo", True),
        (regression("(y.shift(1).expanding().mean() - y.mean()).fillna(0)"), LFO, False),
        ("pm.Normal('z', b * y.to_numpy(), observed=data.z)\n" + regression("data.g"), "loo", False),
        ("pm.Binomial('won', data.won + data.lost, logit_p=b, observed=data.won)", "loo", False),
        ("pm.Censored('y', pm.Normal.dist(b), None, np.where(data.g > 0, y, np.inf), observed=y)", "loo", False),
    ],
)
def test_other_readings_warn_only_where_a_held_out_row_reaches_the_fit(tmp_path, body, validation, warns):
    codes = [finding.code for finding in prepared(tmp_path, body, validation).findings]
    assert ("python-response-reused" in codes) == warns


def test_a_lag_that_wraps_round_to_the_future_is_refused_refits(tmp_path):
    with pytest.raises(InputError, match="held-out responses would help"):
        prepared(tmp_path, regression("np.roll(y, 1)"), LFO)


def test_earlier_means_earlier_in_time_and_not_in_the_file(tmp_path):
    backwards = COLUMNS | {"t": -COLUMNS["t"]}
    findings = prepared(tmp_path, regression("y.shift(1).fillna(5)"), columns=backwards).findings
    assert "python-response-reused" in [finding.code for finding in findings]


def test_no_key_holds_the_address_of_an_object(tmp_path):
    model = prepared(tmp_path, regression("pm.Interpolated('c', np.linspace(0, 1, 5), np.ones(5))")).study.models["m"]
    graph = model.builds.on_data(Encoding()).graph
    assert graph.key != graph.digest
    assert model.columns == ("y",)  # so the digest was the same at each call


def test_usual_graphs_keep_their_key(tmp_path):
    body = """walk = pytensor.scan(lambda last: last / 2, outputs_info=[b], n_steps=4, return_updates=False)
pm.Normal('y', pt.special.softmax(walk, axis=0)[data.g.to_numpy()], pm.Gamma('s', 2, 1), observed=y)"""
    graph = prepared(tmp_path, body).study.models["m"].builds.on_data(Encoding()).graph
    assert graph.key == graph.digest


def test_settings_made_in_this_process_change_no_density_and_are_left_as_they_were(tmp_path):
    import pytensor

    key = prepared(tmp_path, regression("data.z")).study.models["m"].fingerprint
    with pytensor.config.change_flags(floatX="float32"):
        assert prepared(tmp_path, regression("data.z")).study.models["m"].fingerprint == key
        assert pytensor.config.floatX == "float32"


def test_flags_and_an_accented_home_change_nothing(tmp_path):
    cache = tmp_path / "José, d'Été"
    script = """from bayeswf.models.pytensor_config import import_pymc
pm = import_pymc()
import pytensor
print(pm.logp(pm.Normal.dist(0.1, 0.3), 0.7).eval(mode="FAST_COMPILE"), pytensor.config.base_compiledir)"""
    flags = {"BAYESWF_CACHE_DIR": str(cache), "PYTENSOR_FLAGS": "floatX=float32", "PYTHONUTF8": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | flags, encoding="utf-8")
    value, folder = printed.strip().split(" ", 1)
    assert float(value) == pytest.approx(stats.norm.logpdf(0.7, 0.1, 0.3), rel=1e-14)
    assert folder == str((cache / "pytensor").resolve())


def test_the_excerpt_follows_what_the_function_uses_and_nothing_else(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "lags.py").write_text("SPAN = 3\nOTHER = 1\ndef recent(y):\n    return y.rolling(SPAN)\n")
    (tmp_path / "widths.py").write_text("WIDE = 10\nNARROW = 1\n")
    (tmp_path / "m.py").write_text(
        "import widths as w, numpy as np\nfrom parts.lags import recent\nSD = {}\nSD['b'] = w.WIDE\ndef other(): pass\n"
        'def build(data):\n    """Words."""\n    return recent(\n        data.y,  # why\n    ) * np.sqrt(SD["b"])\n'
    )
    assert excerpt(tmp_path / "m.py", "build") == [
        "SD = {}",
        "SD['b'] = w.WIDE",
        "def build(data):",
        "    return recent(data.y) * np.sqrt(SD['b'])",
        "# from parts/lags.py",
        "SPAN = 3",
        "def recent(y):",
        "    return y.rolling(SPAN)",
        "# from widths.py",
        "WIDE = 10",
    ]
