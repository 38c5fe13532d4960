# Successes out of trials.
data: ../garden.csv
models:
  example:
    formula: sprouted | trials(sown) ~ water
    family: binomial
