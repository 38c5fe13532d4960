# Overdispersed counts whose zeros have a cause of their own.
data: ../../workflows/data/catches.csv
models:
  example:
    formula: fish ~ bait
    family: hurdle_neg_binomial
