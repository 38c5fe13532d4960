# Theophylline in the blood of 12 people after one oral dose (mg/kg): one compartment with first-order absorption.
data:
  path: data/theoph.csv
  time: Time
  series: Subject

models:
  pooled:
    model: |
      ka ~ lognormal(0.4, 0.5)      # absorption, per hour
      ke ~ lognormal(-2.5, 0.5)     # elimination, per hour
      volume ~ lognormal(-0.7, 0.5) # litres per kg
      sigma ~ half_normal(2)
      conc ~ normal(central / volume, sigma)
    ode: &absorption
      start: 0
      states:
        gut:
          initial: Dose
          rate: -ka * gut
        central:
          initial: 0
          rate: ka * gut - ke * central
  hierarchical:
    model: |
      typical_ka ~ lognormal(0.4, 0.5)
      typical_ke ~ lognormal(-2.5, 0.5)
      typical_volume ~ lognormal(-0.7, 0.5)
      sd_ka ~ half_normal(0.5)
      sd_ke ~ half_normal(0.5)
      sd_volume ~ half_normal(0.5)
      ka[Subject] ~ lognormal(log(typical_ka), sd_ka)
      ke[Subject] ~ lognormal(log(typical_ke), sd_ke)
      volume[Subject] ~ lognormal(log(typical_volume), sd_volume)
      sigma ~ half_normal(2)
      conc ~ normal(central / volume[Subject], sigma)
      half_life = log(2) / typical_ke
    ode: *absorption

validation: loo
