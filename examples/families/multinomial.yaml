# Counts that divide each row's total.
data: ../plots.csv
models:
  example:
    formula: cbind(bees, flies, moths) ~ water
    family: multinomial
