# Repeated oral doses. A row that gives a dose needs no response.
data: {path: doses.csv, time: hour}
models:
  example:
    model: |
      ka ~ lognormal(0, 0.5)
      ke ~ lognormal(-2, 0.5)
      volume ~ lognormal(3, 1)
      sigma ~ half_normal(0.3)
      conc ~ lognormal(log(blood / volume), sigma)
    ode:
      states:
        gut: {initial: 0, rate: -ka * gut}
        blood: {initial: 0, rate: ka * gut - ke * blood}
      doses: {state: gut, amount: amount}
