# ARMA(1, 1): the error is defined through its own lag.
data: {path: ../../workflows/data/lakehuron.csv, time: year}
models:
  example:
    model: |
      mu ~ normal(579, 5)
      phi, theta ~ uniform(-1, 1)
      sigma ~ half_normal(2)
      m = mu + phi * lag(level - mu, 1, fill=0) + theta * lag(e, 1, fill=0)
      e = level - m
      level ~ normal(m, sigma)
validation:
  - lfo: {last: 10}
