# Lifetimes, some of which had not ended.
data: ../../workflows/data/bearings.csv
models:
  example:
    formula: months | cens(running) ~ load
    family: weibull
