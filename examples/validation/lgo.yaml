# Each block, as one never seen.
data: ../garden.csv
models:
  example:
    formula: height ~ water + (1 | block)
validation:
  - lgo: {group: block}
