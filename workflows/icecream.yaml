# Ice-cream sales against temperature at eight locations (simulated).
data: data/icecream-locations.csv

priors:
  Intercept: normal(300, 200)   # sales at 20 degrees
  b: normal(0, 50)
  sigma: exponential(1/50)
  sd: half_normal(100)

models:
  constant_intercept:
    formula: units ~ I(temp - 20)
  varying_intercept:
    formula: units ~ I(temp - 20) + (1 | location)
  varying_slope:
    formula: units ~ I(temp - 20) + (I(temp - 20) | location)
    derived:
      at_30: Intercept + 10 * b_I(temp - 20)

validation:
  - loo: {metrics: [rmse, coverage]}
