# Estimates with known standard errors.
data: ../../workflows/data/schools.csv
models:
  example:
    formula: effect | se(se) ~ 1 + (1 | school)
