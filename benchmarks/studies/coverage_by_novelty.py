"""Coverage of 90% intervals by fifth of novelty, beside constant widths and MAPIE."""

import numpy as np
from common import Study, panels, standard_error
from mapie.regression import CrossConformalRegressor
from sklearn.linear_model import RidgeCV
from tqdm import tqdm

import condmean_fast as cm

study = Study(__file__, __doc__)
repetitions = 2 if study.quick else 40
n_train = 60 if study.quick else 300
n_test = 1000
LEVEL = 0.9
# The standard deviation of the logarithm of each row's own noise level.
SPREADS = {"Gaussian rows": 0.0, "Rows with their own noise level": 0.5}


def intervals(model, X, y, X_new):
    """Each method's lower and upper bounds."""
    centers = model.predict(X_new)
    half_width = np.quantile(np.abs(model.cv_residuals_), LEVEL, method="weibull")
    peer = CrossConformalRegressor(
        RidgeCV(np.logspace(-2, 4, 13)), confidence_level=LEVEL, cv=10, method="plus"
    )
    return {
        "Default": model.predict_interval(X_new, LEVEL),
        "Constant widths": (centers - half_width, centers + half_width),
        "MAPIE, CV+ on ridge": peer.fit_conformalize(X, y)
        .predict_interval(X_new)[1][:, :, 0]
        .T,
    }


def measure(spread):
    """For each method, the coverage of each fifth and then the interval score."""
    X, Y, _ = cm.datasets.make_bandable(n_train + n_test, 50, random_state=study.rng)
    size = np.exp(spread * study.rng.standard_normal(len(X)))
    X, X_new = np.split(X * size[:, None], [n_train])
    y, y_new = np.split(Y[:, 0] * size, [n_train])
    model = cm.ConditionalMean().fit(X, y)
    fifths = np.argsort(-model.novelty(X_new)).reshape(5, -1)
    results = {}
    for name, (lower, upper) in intervals(model, X, y, X_new).items():
        miss = np.maximum(lower - y_new, 0) + np.maximum(y_new - upper, 0)
        score = np.mean(upper - lower + 2 / (1 - LEVEL) * miss)
        results[name] = [*100 * (miss[fifths] == 0).mean(axis=1), score]
    return results


rows = []
figure, axes = panels(1, len(SPREADS), sharey=True)
for ax, (design, spread) in zip(axes.flat, SPREADS.items(), strict=True):
    runs = [measure(spread) for _ in tqdm(range(repetitions))]
    for name in runs[0]:
        values = np.array([run[name] for run in runs])
        *coverages, score = values.mean(axis=0)
        rows.append([design, name, *(f"{c:.1f}" for c in coverages), f"{score:.2f}"])
        errors = standard_error(values)[:5]
        ax.errorbar(range(1, 6), coverages, errors, marker="o", label=name)
    ax.axhline(100 * LEVEL, color="grey", linestyle=":")
    ax.set(title=design, xlabel="Fifth, from ordinary to unusual", ylabel="Coverage, %")
axes[0, 0].legend()
study.write_table(["Design", "Widths", 1, 2, 3, 4, 5, "Interval score"], rows)
study.write_figure(figure)
