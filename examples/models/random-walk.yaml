# A level that drifts from year to year, seen with noise.
data: ../../workflows/data/lakehuron.csv
models:
  example:
    model: |
      start ~ normal(579, 2)
      tau ~ half_normal(1)
      sigma ~ lognormal(-1.5, 0.7)
      u[year] ~ random_walk(tau)
      level ~ normal(start + u[year], sigma)
