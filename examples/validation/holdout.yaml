# A separate test file.
data: ../garden.csv
models:
  example:
    formula: height ~ water + (1 | block)
validation:
  - holdout: {path: next-year.csv}
