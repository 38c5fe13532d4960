# WAIC, with DIC and AIC beside it.
data: ../garden.csv
models:
  example:
    formula: flowered ~ water
    family: bernoulli
validation: [waic, dic, aic]
