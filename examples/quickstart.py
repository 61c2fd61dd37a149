"""Predict the lower half of handwritten digits from the upper half, then fit 200,000
simulated columns.
"""

import time
import tracemalloc

import numpy as np
from sklearn.datasets import load_digits
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split

import condmean_fast as cm

pixels = load_digits().data
upper = pixels[:, :32]
lower = pixels[:, 32:]
for n_train in (100, 1000):
    X, X_test, Y, Y_test = train_test_split(
        upper, lower, train_size=n_train, random_state=0
    )
    models = {
        "the mean": DummyRegressor(),
        "RidgeCV": RidgeCV(np.logspace(-2, 6, 17)),
        "tapering": cm.ConditionalMean(cm.TaperedCovariance()),
        "ConditionalMean()": cm.ConditionalMean(),
    }
    print(f"Digits, trained on {n_train} rows: held-out squared error")
    for name, model in models.items():
        print(
            f"  {name:18} "
            f"{np.mean((model.fit(X, Y).predict(X_test) - Y_test) ** 2):6.2f}"
        )

    low, high = model.predict_interval(X_test, level=0.9)
    varies = Y.std(axis=0) > 0
    inside = ((low <= Y_test) & (Y_test <= high))[:, varies]
    in_region = model.predict_region(X_test, level=0.9).contains(Y_test)
    print(
        f"  90% intervals hold {inside.mean():.0%} of pixels, and 90% regions "
        f"{in_region.mean():.0%} of whole halves"
    )

X, Y, _ = cm.datasets.make_bandable(n=100, p=200_000, random_state=0)
model = cm.ConditionalMean(cm.TaperedCovariance(k=6, eps=0.5), cv=False)
tracemalloc.start()
start = time.perf_counter()
model.fit(X, Y)
seconds = time.perf_counter() - start
peak = tracemalloc.get_traced_memory()[1]
print(
    f"Simulated, {X.shape[1]:,} covariates and {Y.shape[1]:,} responses: fitted in "
    f"{seconds:.2f} s"
)
print(
    f"  with {peak / 1e6:.0f} MB beyond the data's {(X.nbytes + Y.nbytes) / 1e6:.0f} "
    "MB; a dense covariance is 320 GB"
)
