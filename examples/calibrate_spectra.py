"""Predict two sugars and ethanol from infrared spectra of a fermentation, with a joint
region.

The data are those of Cabaneros Lopez et al., "Transforming data into information", as
chemotools ships them.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from chemotools.datasets import load_fermentation_test
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, KFold

import condmean_fast as cm

TARGETS = ["glucose", "xylose", "ethanol"]
spectra, assays = load_fermentation_test()
# The spectra carry no times. They are taken to be evenly spaced over the run, and each
# assay gets the nearest one.
nearest = np.round(assays["time"] / assays["time"].max() * (len(spectra) - 1)).astype(
    int
)
# The run's very first and last spectra are unlike any others, so their assays are left
# out.
assays = assays[1:-1]
fingerprint = (spectra.columns > 950) & (spectra.columns < 1550)
X = spectra.to_numpy()[nearest[1:-1]][:, fingerprint]
Y = assays[TARGETS].to_numpy()

ours = np.empty_like(Y)
theirs = np.empty_like(Y)
inside = np.empty(len(Y), dtype=bool)
shuffled = KFold(10, shuffle=True, random_state=0)
for train, test in shuffled.split(X):
    model = cm.InverseRegression(cv=shuffled).fit(X[train], Y[train])
    pls = GridSearchCV(
        PLSRegression(scale=False),
        {"n_components": range(1, 13)},
        cv=shuffled,
        scoring="neg_mean_squared_error",
    )
    ours[test] = model.predict(X[test])
    theirs[test] = pls.fit(X[train], Y[train]).predict(X[test])
    region = model.predict_region(X[test], level=0.9)
    inside[test] = region.contains(Y[test])

for name, predicted in (("InverseRegression", ours), ("PLS", theirs)):
    errors = np.sqrt(np.mean((predicted - Y) ** 2, axis=0))
    print(
        f"{name:18} RMSE",
        ", ".join(
            f"{target} {error:.2f}"
            for target, error in zip(TARGETS, errors, strict=True)
        ),
    )
print(f"90% regions held {inside.sum()} of {len(Y)} held-out samples")
print(
    "Novelty of held-out spectra",
    model.novelty(X[test]).round(2),
    "and reversed",
    model.novelty(X[test, ::-1]).round(2),
)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(assays["time"], Y, color="grey", linewidth=1)
for name, predicted, marker in (("InverseRegression", ours, "o"), ("PLS", theirs, "x")):
    left.plot(
        np.repeat(assays["time"], 3),
        predicted.ravel(),
        marker,
        markersize=4,
        label=name,
    )
left.set(xlabel="Hours", ylabel="g/L", title="Assays (lines) and held-out predictions")
left.legend()
for i, row in enumerate(test):
    region[i].plot(right, responses=(0, 2), color=f"C{i}")
    right.plot(*Y[row, [0, 2]], "o", color=f"C{i}")
right.set(
    xlabel="Glucose, g/L", ylabel="Ethanol, g/L", title="90% regions and assays (dots)"
)
Path("results").mkdir(exist_ok=True)
figure.savefig("results/calibrate_spectra.png", dpi=80)
