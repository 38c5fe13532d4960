# Shares that can be exactly 0.
data: ../plots.csv
models:
  example:
    formula: damage ~ water
    family: zero_inflated_beta
