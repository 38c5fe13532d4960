# A share between 0 and 1.
data: ../garden.csv
models:
  example:
    formula: cover ~ water
    family: beta
