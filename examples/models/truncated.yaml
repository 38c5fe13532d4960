# Only plants over 10 were recorded.
data: ../garden.csv
models:
  example:
    formula: height | trunc(lower=10) ~ water
