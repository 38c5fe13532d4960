"""A Bayes factor refuses the priors that brms takes from the data. The numbers are those that brms 2.23 writes."""

import json

import pytest
from modelling import write

from bayeswf.core.errors import InputError
from bayeswf.run.runner import prepare

Y = [31.0, 44.5, 48.25, 52.0, 57.5, 63.0, 80.5]
PROGRAM = """
data {{ int<lower=1> N; vector[N] Y; int prior_only; }}
parameters {{ real Intercept; real<lower=0> sigma; }}
transformed parameters {{
  real lprior = 0;
  lprior += student_t_lpdf(Intercept | {});
  lprior += student_t_lpdf(sigma | {});
}}
model {{
  if (!prior_only) {{ target += {}_lpdf(Y | Intercept, sigma); }}
  target += lprior;
}}
"""


def prepared(folder, intercept, sigma, family="normal", validation="bayes_factor"):
    (folder / "m.stan").write_text(PROGRAM.format(intercept, sigma, family))
    (folder / "d.json").write_text(json.dumps({"N": len(Y), "Y": Y, "prior_only": 0}))
    return prepare(write(folder, {"y": Y}, {"m": {"stan": "m.stan", "inputs": "d.json"}}, validation=validation))


@pytest.mark.parametrize(
    ("intercept", "sigma", "family", "named"),
    [
        ("3, 52, 11.1", "3, 0, 20", "normal", r"Intercept: student_t\(3, 52, 11.1\)"),
        ("3, 50, 20", "3, 0, 11.1", "normal", r"sigma: student_t\(3, 0, 11.1\)"),
        ("3, 4, 2.5", "3, 0, 1", "lognormal", r"Intercept: student_t\(3, 4, 2.5\)"),
    ],
)
def test_a_default_is_refused_by_name(tmp_path, intercept, sigma, family, named):
    with pytest.raises(InputError, match=f"{named} is brms's default"):
        prepared(tmp_path, intercept, sigma, family)


def test_priors_of_ones_own_serve_and_so_do_the_defaults_under_loo(tmp_path):
    assert prepared(tmp_path, "3, 50, 10", "3.0, 0, 2.5").study.models["m"].offers.normalised_prior
    assert not prepared(tmp_path, "3, 52, 11.1", "3, 0, 11.1", validation="loo").findings
