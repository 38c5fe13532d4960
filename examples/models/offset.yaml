# Counts for each seed sown.
data: ../garden.csv
models:
  example:
    formula: sprouted ~ water + offset(log(sown))
    family: neg_binomial
