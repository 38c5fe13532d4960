# How many past years help to forecast the level of Lake Huron?
# Data: the yearly level in feet, 1875-1972 (Brockwell and Davis 1991; LakeHuron in R).
data:
  path: data/lakehuron.csv
  time: year

models:
  no_memory:
    model: |
      drift ~ normal(0, 1)
      sigma ~ half_normal(2)
      level ~ normal(579 + drift, sigma)
  ar1:
    model: |
      drift ~ normal(0, 1)
      phi1 ~ normal(0, 0.5)
      sigma ~ half_normal(2)
      level ~ normal(579 + drift + phi1 * lag(level - 579, 1), sigma)
  ar2:
    model: |
      drift ~ normal(0, 1)
      phi1 ~ normal(0, 0.5)
      phi2 ~ normal(0, 0.5)
      sigma ~ half_normal(2)
      level ~ normal(579 + drift + phi1 * lag(level - 579, 1) + phi2 * lag(level - 579, 2), sigma)

# Each year from 1895 on is forecast from the years before it. loo would let the models learn from later years too.
# With horizon: 4, each forecast covers four years.
validation:
  - lfo: {min_history: 20, horizon: 1, metrics: [rmse, coverage]}
