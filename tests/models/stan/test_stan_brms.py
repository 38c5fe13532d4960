"""Programs in the shape that brms writes, whose log_lik is made for them. Each row's score is held against SciPy's."""

import json

import numpy as np
import pytest
from scipy import special, stats
from stan_programs import COUNT, DATA, ROWS, X, Y, draws, workflow

from bayeswf.core.errors import InputError
from bayeswf.run.runner import prepare

PROGRAM = """
data {{
  int N; {declared} Y; matrix[N, 1] Xc; array[N] int trials; array[5] int seen; array[7] int rest; int prior_only;
}}
parameters {{ vector[1] b; real Intercept; real<lower=0> sigma; ordered[2] cuts; }}
transformed parameters {{ real lprior = 0; lprior += normal_lpdf(Intercept | 0, 3); }}
model {{
  if (!prior_only) {{ vector[N] mu = rep_vector(0.0, N); mu += Intercept + Xc * b; {likelihood} }}
  target += lprior;
  target += std_normal_lpdf(b);
}}
generated quantities {{ real b_Intercept = Intercept; }}
"""
GRADE, IS_SEEN = COUNT % 3 + 1, np.isin(ROWS, [1, 4, 5, 8, 11])
CENSORED = """target += lognormal_lpdf(Y[seen[1:5]] | mu[seen[1:5]], sigma);
target += lognormal_lccdf(Y[rest[1:7]] | mu[rest[1:7]], sigma);"""


def prepared(folder, likelihood, values, prior_only=0):
    data = {"N": 12, "Y": values, "Xc": X[:, None], "trials": COUNT + ROWS, "prior_only": prior_only}
    data |= {"seen": ROWS[IS_SEEN] + 1, "rest": ROWS[~IS_SEEN] + 1}
    (folder / "d.json").write_text(json.dumps(data, default=lambda array: array.tolist()))
    text = PROGRAM.format(declared="vector[N]" if values is Y else "array[N] int", likelihood=likelihood)
    return prepare(workflow(folder, text, DATA | {"grade": GRADE}, spec={"inputs": "d.json"}))


def censored(mu, at):
    law = stats.lognorm(at["sigma"], scale=np.exp(mu))
    return np.where(IS_SEEN[:, None], law.logpdf(Y[:, None]), law.logsf(Y[:, None]))


def graded(mu, at):
    below = special.expit(np.array([at["cuts[1]"], at["cuts[2]"]])[:, None] - mu + at["Intercept"])
    return np.log(np.diff(below, axis=0, prepend=0, append=1)[GRADE - 1, ROWS])


@pytest.mark.parametrize(
    ("likelihood", "values", "exact"),
    [
        (
            "target += normal_id_glm_lpdf(Y | Xc, Intercept, b, sigma);",
            Y,
            lambda mu, at: stats.norm.logpdf(Y[:, None], mu, at["sigma"]),
        ),
        (
            "target += binomial_logit_lpmf(Y | trials, mu);",
            COUNT,
            lambda mu, _: stats.binom.logpmf(COUNT[:, None], (COUNT + ROWS)[:, None], special.expit(mu)),
        ),
        (
            "for (n in 1:N) { target += poisson_log_lupmf(Y[n] | mu[n]); }",
            COUNT,
            lambda mu, _: stats.poisson.logpmf(COUNT[:, None], np.exp(mu)),
        ),
        ("target += ordered_logistic_glm_lpmf(Y | Xc, b, cuts);", GRADE, graded),
        (CENSORED, Y, censored),
    ],
)
def test_each_row_gets_its_own_term(tmp_path, likelihood, values, exact):
    ready = prepared(tmp_path, likelihood, values)
    assert not ready.findings
    fit = draws(ready.study.models["m"])
    at = fit.parameters()
    mu = at["Intercept"] + at["b[1]"] * X[:, None]
    np.testing.assert_allclose(fit.offers.pointwise.log_lik(ROWS), exact(mu, at), atol=1e-9)


def test_errors_that_follow_earlier_ones_warn_of_the_future(tmp_path):
    likelihood = "for (n in 2:N) mu[n] += 0.5 * Y[n - 1]; target += normal_lpdf(Y | mu, sigma);"
    assert [finding.code for finding in prepared(tmp_path, likelihood, Y).findings] == ["future-leaks"]


def test_what_has_no_score_for_each_row_is_refused(tmp_path):
    with pytest.raises(InputError, match="ignores its response"):
        prepared(tmp_path, "target += normal_lpdf(Y | mu, sigma);", Y, prior_only=1)
    with pytest.raises(InputError, match="has no log_lik"):
        prepared(tmp_path, "target += multi_normal_lpdf(Y | mu, diag_matrix(rep_vector(sigma, N)));", Y)
