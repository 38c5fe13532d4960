# The point estimate that people settle for when sampling is too slow: Rscript with_lme4.R insteval DATA
suppressMessages(library(lme4))
print(VarCorr(lmer(y ~ service + (1 | s) + (1 | d) + (1 | dept), read.csv(commandArgs(TRUE)[2]))))
cat('{"ess": null, "elpd": {}}\n')
