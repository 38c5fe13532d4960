# Counts with extra zeros.
data: ../../workflows/data/catches.csv
models:
  example:
    formula: fish ~ bait
    family: zero_inflated_poisson
