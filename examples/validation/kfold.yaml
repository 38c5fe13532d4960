# Five folds that each hold some of every block.
data: ../garden.csv
models:
  example:
    formula: height ~ water + (1 | block)
validation:
  - kfold: {k: 5, stratify: block, metrics: [rmse, coverage]}
