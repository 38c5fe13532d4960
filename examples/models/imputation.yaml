# A predictor with gaps, imputed by a formula of its own.
data: ../pupils.csv
models:
  example:
    formula:
      - maths ~ mi(income) + age
      - income | mi() ~ age
