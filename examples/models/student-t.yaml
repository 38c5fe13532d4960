# Errors with heavy tails.
data: ../garden.csv
models:
  example:
    formula: height ~ water
    family: student_t
