# The three sleep-study models with LOO in rstanarm, which is precompiled: Rscript with_rstanarm.R JOB DATA.
suppressMessages(library(rstanarm))
options(mc.cores = parallel::detectCores())
data <- read.csv(commandArgs(TRUE)[2])
data$Subject <- factor(data$Subject)
settings <- list(data = data, chains = 4, iter = 1400, warmup = 400, seed = 1, refresh = 0)
fits <- list(
  pooled = do.call(stan_glm, c(list(Reaction ~ Days), settings)),
  heterogeneous = do.call(stan_glm, c(list(Reaction ~ 0 + Subject + Subject:Days, prior = normal(rep(c(250, 0), each = 18), rep(c(100, 50), each = 18))), settings)),
  hierarchical = do.call(stan_lmer, c(list(Reaction ~ Days + (Days | Subject)), settings))
)
scores <- suppressWarnings(lapply(fits, loo, cores = 1))
ess <- min(sapply(fits, function(fit) min(posterior::summarise_draws(as.array(fit), "ess_bulk", "ess_tail")[, -1])))
elpd <- sapply(scores, function(score) score$estimates[1, 1])
cat(sprintf('{"ess": %f, "elpd": {%s}}\n', ess, paste(sprintf('"%s": %f', names(elpd), elpd), collapse = ", ")))
