# A positive response.
data: ../garden.csv
models:
  example:
    formula: mass ~ water
    family: gamma
