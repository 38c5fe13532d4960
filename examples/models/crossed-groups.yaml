# Crossed groups, one with an uncorrelated slope.
data: ../garden.csv
models:
  example:
    formula: height ~ water + (water || block) + (1 | soil)
