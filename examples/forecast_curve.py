"""Forecast each afternoon's electricity demand from its morning, in time order.

The data are half-hourly demand in England and Wales in summer 2000 (Taylor, 2003), as
pmdarima ships them.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from pmdarima.datasets import load_taylor
from sklearn.linear_model import RidgeCV

import condmean_fast as cm

LEVEL = 0.8
FIRST_DAY = 28
RECENT = 21
days = load_taylor().reshape(-1, 48) / 1000
X = days[:, :24]
Y = days[:, 24:]


def holds(model, day):
    lower, upper = model.predict_interval(X[day : day + 1], LEVEL, simultaneous=True)
    return np.all((lower <= Y[day]) & (Y[day] <= upper))


errors = []
ridge_errors = []
covered = []
for day in range(FIRST_DAY, len(days)):
    model = cm.ConditionalMean().fit(X[:day], Y[:day])
    if len(errors) >= RECENT:
        as_fitted = holds(model, day)
        model.calibrate(residuals=np.array(errors[-RECENT:]))
        covered.append((as_fitted, holds(model, day)))
    errors.append(Y[day] - model.predict(X[day : day + 1])[0])
    ridge = RidgeCV(np.logspace(-4, 3, 15)).fit(X[:day], Y[:day])
    ridge_errors.append(Y[day] - ridge.predict(X[day : day + 1])[0])

print(
    f"RMSE over {len(errors)} days: {np.sqrt(np.mean(np.square(errors))):.3f} GW",
    end="",
)
print(f", RidgeCV {np.sqrt(np.mean(np.square(ridge_errors))):.3f} GW")
as_fitted, recalibrated = np.mean(covered, axis=0)
print(
    f"{LEVEL:.0%} bands held {as_fitted:.0%} of {len(covered)} afternoons as fitted, "
    f"{recalibrated:.0%} recalibrated"
)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
cm.plot.forecast(model, X[-1], Y[-1], left, level=LEVEL).set(
    xlabel="Half hour", ylabel="GW", title="The last day"
)
for name, values in (("ConditionalMean()", errors), ("RidgeCV", ridge_errors)):
    right.plot(
        np.arange(24, 48), np.sqrt(np.mean(np.square(values), axis=0)), label=name
    )
right.set(xlabel="Half hour", ylabel="GW", title="Root mean squared error")
right.legend()
Path("results").mkdir(exist_ok=True)
figure.savefig("results/forecast_curve.png", dpi=80)
