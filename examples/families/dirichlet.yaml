# Shares that add up to a whole.
data: ../plots.csv
models:
  example:
    formula: cbind(clay, sand, silt) ~ water
    family: dirichlet
