# Against a count model, a continuous one is scored on unit bins.
data: ../garden.csv
models:
  example:
    formula: sprouted ~ water
  counts:
    formula: sprouted | trials(sown) ~ water
    family: binomial
