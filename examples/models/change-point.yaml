# A rate that changes after an unknown week.
data: ../faults.csv
models:
  example:
    model: |
      k ~ discrete_uniform(1, 39)
      early ~ gamma(2, 0.5)
      late ~ gamma(2, 0.5)
      faults ~ poisson(where(week <= k, early, late))
