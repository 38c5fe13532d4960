# Plots within blocks.
data: ../garden.csv
models:
  example:
    formula: height ~ water + (1 | block/plot)
