# Successes with extra zeros.
data: ../plots.csv
models:
  example:
    formula: sprouted | trials(sown) ~ water
    family: zero_inflated_binomial
