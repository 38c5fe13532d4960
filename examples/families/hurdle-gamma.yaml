# Amounts that are often exactly 0.
data: ../plots.csv
models:
  example:
    formula: harvest ~ water
    family: hurdle_gamma
