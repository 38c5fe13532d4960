"""A line for each person, with noise that grows with the days without sleep and allows for the odd lapse."""

import pandas as pd
import pymc as pm


def growing_noise(data: pd.DataFrame) -> pm.Model:
    person, people = pd.factorize(data["Subject"], sort=True)
    days = data["Days"].to_numpy()
    with pm.Model(coords={"person": people}) as model:
        levels = pm.Normal("levels", pm.Normal("level", 250, 100), pm.HalfNormal("sd_level", 50), dims="person")
        slopes = pm.Normal("slopes", pm.Normal("slope", 0, 50), pm.HalfNormal("sd_slope", 15), dims="person")
        sigma = pm.HalfNormal("sigma", 50) * pm.math.exp(pm.Normal("growth", 0, 0.2) * days)
        mean = levels[person] + slopes[person] * days
        pm.StudentT("Reaction", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=sigma, observed=data["Reaction"])
    return model
