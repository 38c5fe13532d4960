# Successes that vary more than a binomial allows.
data: ../garden.csv
models:
  example:
    formula: sprouted | trials(sown) ~ water
    family: beta_binomial
