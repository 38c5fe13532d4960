# A level that is drawn back to its mean, seen with noise.
data: ../../workflows/data/lakehuron.csv
models:
  example:
    model: |
      usual ~ normal(579, 2)
      rho ~ uniform(-1, 1)
      tau ~ half_normal(1)
      sigma ~ lognormal(-1.5, 0.7)
      u[year] ~ ar1(rho, tau)
      level ~ normal(usual + u[year], sigma)
