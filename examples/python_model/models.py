"""PyMC models of plant growth. Each function takes the data frame and returns a model; none samples."""

import pandas as pd
import pymc as pm


def saturating(data: pd.DataFrame) -> pm.Model:
    tray, trays = pd.factorize(data["tray"], sort=True)
    with pm.Model(coords={"tray": trays}) as model:
        top = pm.LogNormal("top", 3, 0.5, dims="tray")
        half_dose = pm.LogNormal("half_dose", 1, 1)
        sigma = pm.HalfNormal("sigma", 3)
        dose = data["dose"].to_numpy()
        pm.Normal("height", top[tray] * dose / (half_dose + dose), sigma, observed=data["height"])
    return model
