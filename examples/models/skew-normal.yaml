# Skewed errors.
data: ../garden.csv
models:
  example:
    formula: height ~ water
    family: skew_normal
