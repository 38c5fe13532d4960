# An effect that only rises, or only falls, over ordered levels.
data:
  path: ../pupils.csv
  levels: {homework: [never, monthly, weekly, daily]}
models:
  example:
    formula: maths ~ mo(homework)
