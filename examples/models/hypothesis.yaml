# A written prior, a derived quantity and a probability.
data: ../garden.csv
models:
  example:
    formula: height ~ water
    priors:
      b_water: normal(0, 2, lower=0)
    derived:
      when_wet: Intercept + 2 * b_water
    hypotheses: 1 < b_water < 2
