# A formula for sigma too.
data: ../garden.csv
models:
  example:
    formula: [height ~ water, sigma ~ water]
