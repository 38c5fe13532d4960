# Write one of lme4's data sets (GPL >= 2) as CSV: Rscript lme4_data.R NAME
# VerbAgg is from De Boeck and Wilson (2004), grouseticks from Elston et al. (2001), and InstEval from ETH Zurich.
table <- switch(commandArgs(TRUE)[1],
  verbagg = with(lme4::VerbAgg, data.frame(yes = as.integer(r2 == "Y"), Anger, Gender, id, item)),
  grouseticks = with(lme4::grouseticks, data.frame(
    ticks = TICKS, year = YEAR, height = (HEIGHT - mean(HEIGHT)) / 100,
    brood = BROOD, location = LOCATION, chick = INDEX
  )),
  insteval = lme4::InstEval[c("y", "service", "s", "d", "dept")]
)
write.csv(table, row.names = FALSE, quote = FALSE)
