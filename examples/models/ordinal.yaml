# Ordered categories, coded as numbers.
data: ../garden.csv
models:
  example:
    formula: vigour ~ water
    family: ordered_logistic
