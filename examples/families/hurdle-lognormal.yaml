# Amounts that are often exactly 0, and otherwise normal on a log scale.
data: ../plots.csv
models:
  example:
    formula: harvest ~ water
    family: hurdle_lognormal
