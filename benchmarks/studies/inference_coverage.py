"""Coverage of the 95% confidence intervals and regions of inverse regression, with Σ
and Γ estimated.
"""

import itertools
import warnings

import numpy as np
from common import Study, panels, with_error
from tqdm import tqdm

import condmean_fast as cm

study = Study(__file__, __doc__)
warnings.filterwarnings("ignore", "The paper's covariance")
cells = list(itertools.product((1, 3), [(50, 100), (100, 5), (500, 100)], (1, 3)))
repetitions = 500
if study.quick:
    cells = cells[2:4]
    repetitions = 3
names = [
    "Σ*",
    "Γ*, diagonal",
    "Γ*, the rest",
    "A*, entries",
    "A*, region",
    "A*, the paper's region",
]


def holds(bounds, true):
    return (bounds[0] <= true) & (true <= bounds[1])


def covered(case, n, d, n_targets):
    X, Y, truth = cm.datasets.make_inverse_regression(
        n, d, n_targets, case=case, random_state=study.rng
    )
    model = cm.InverseRegression("diagonal", debias=False, cv=False).fit(X, Y)
    features = holds(
        model.feature_covariance_interval(), np.asarray(truth.feature_covariance)
    )
    return (
        holds(model.residual_covariance_interval(), truth.residual_covariance).mean(),
        features.diagonal().mean(),
        features[np.tril_indices(d, -1)].mean(),
        holds(model.coef_interval(), truth.coef).mean(),
        model.coef_region().contains(truth.coef),
        model.coef_region(method="plugin").contains(truth.coef),
    )


labels = [(case, *shape, n_targets) for case, shape, n_targets in cells]
results = 100 * np.array(
    [[covered(*label) for _ in range(repetitions)] for label in tqdm(labels)]
)
rows = [
    [*label, *(with_error(column, 1) for column in values.T)]
    for label, values in zip(labels, results, strict=True)
]
study.write_table(["Case", "N", "D", "L", *names], rows)
figure, ((ax,),) = panels(1, 1)
ax.plot(results.mean(axis=1).T, names, "o", color="C0", alpha=0.5)
ax.axvline(95, color="grey", linestyle=":")
ax.set(xlabel="Coverage, %")
study.write_figure(figure)
