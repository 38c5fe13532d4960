# Each pupil had two teachers, and takes the mean of their effects.
data: ../pupils.csv
models:
  example:
    formula: maths ~ (1 | mm(autumn, spring))
