# Waiting times with a constant hazard. The predictor is the log of the mean.
data: ../plots.csv
models:
  example:
    formula: days ~ water
    family: exponential
