# Counts whose zeros have a cause of their own.
data: ../../workflows/data/catches.csv
models:
  example:
    formula: [fish ~ bait, hu ~ bait]
    family: hurdle_poisson
