# A yes or no response, with another link.
data: ../garden.csv
models:
  example:
    formula: flowered ~ water
    family: bernoulli
    link: probit
