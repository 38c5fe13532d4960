# Blocks whose effects are the more alike the nearer they lie. A phylogeny or a pedigree is written in the same way.
data: ../garden.csv
models:
  example:
    formula: height ~ water + (1 | gr(block, cov="../blocks.csv"))
