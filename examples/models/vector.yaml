# The coefficients of a curve as one vector, with a prior scale for each.
data: ../garden.csv
models:
  example:
    model: |
      b[1:3] ~ normal([20, 0, 0], [5, 2, 1])
      sigma ~ half_normal(5)
      height ~ normal(b[1] + b[2] * water + b[3] * water^2, sigma)
