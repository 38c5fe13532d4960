# Categories without an order.
data: ../garden.csv
models:
  example:
    formula: colour ~ water
    family: categorical
