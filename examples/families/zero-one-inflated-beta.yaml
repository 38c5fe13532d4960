# Shares that can be exactly 0 or 1.
data: ../plots.csv
models:
  example:
    formula: cover ~ water
    family: zero_one_inflated_beta
