# One ability for each team, read through two columns.
data: ../matches.csv
models:
  example:
    model: |
      edge ~ normal(0, 1)
      tau ~ half_normal(2)
      ability[home] ~ normal(0, tau)
      won ~ bernoulli_logit(edge + ability[home] - ability[away])
