# The coefficients share a scale, which is learnt with them.
data: ../garden.csv
models:
  example:
    formula: height ~ water + soil
    priors:
      b: normal(0, tau)
      tau: half_normal(2)
