# Each block has its own intercept, and all share the slope.
data: ../garden.csv
models:
  example:
    formula: height ~ water
    group: block
    pooling: none
    varying: [Intercept]
