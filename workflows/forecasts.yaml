# Does Lake Huron wander, return to a level, or overshoot it? Each answer forecasts differently.
# Data: the yearly level in feet, 1875-1972 (Brockwell and Davis 1991; LakeHuron in R).
data:
  path: data/lakehuron.csv
  time: year

models:
  steady:
    model: |
      usual ~ normal(579, 2)
      sigma ~ half_normal(2)
      level ~ normal(usual, sigma)
  wanders:
    model: |
      start ~ normal(579, 2)
      tau ~ half_normal(1)
      sigma ~ lognormal(-1.5, 0.7)
      u[year] ~ random_walk(tau)
      level ~ normal(start + u[year], sigma)
  returns:
    model: |
      usual ~ normal(579, 2)
      rho ~ uniform(-1, 1)
      tau ~ half_normal(1)
      sigma ~ lognormal(-1.5, 0.7)
      u[year] ~ ar1(rho, tau)
      level ~ normal(usual + u[year], sigma)
  overshoots:
    formula: level ~ ar(p=2)

# Each of the last 20 years is forecast from the years before it, with its latent value integrated out.
validation:
  - lfo: {last: 20, metrics: [rmse, coverage]}
