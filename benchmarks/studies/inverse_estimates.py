"""Figures 1 to 5 of Devijver and Perthame: prediction ellipses, and violins of the
estimates and the errors.
"""

import itertools

import numpy as np
from common import Study, panels, with_error
from scipy import stats
from tqdm import trange

import condmean_fast as cm

study = Study(__file__, __doc__)
repetitions = 5 if study.quick else 1000


def draw_ellipses():
    sizes = (50, 500)
    quantiles = (0.5, 0.35, 0.2)
    X, Y, truth = cm.datasets.make_inverse_regression(
        500, 100, 2, snr=7.5, random_state=study.rng
    )
    root = np.linalg.cholesky(truth.residual_covariance)
    angles = np.linspace(0, 2 * np.pi, 200)
    outline = np.sqrt(stats.chi2.ppf(0.95, 2)) * root @ [np.cos(angles), np.sin(angles)]
    figure, axes = panels(len(sizes), len(quantiles))
    for ax, (n, level) in zip(
        axes.flat, itertools.product(sizes, quantiles), strict=True
    ):
        profile = (
            stats.norm.ppf(level) * np.sqrt(truth.feature_covariance.diagonal())[None]
        )
        center = truth.coef @ profile.T
        model = cm.InverseRegression("diagonal").fit(X[:n], Y[:n])
        ax.plot(
            *(center + root @ study.rng.standard_normal((2, 500))),
            ".",
            color="lightgrey",
            markersize=3,
        )
        ax.plot(*(center + outline), color="black", label="True")
        model.predict_region(profile, method="plugin")[0].plot(ax, label="Paper")
        model.predict_region(profile)[0].plot(ax, label="Calibrated")
        ax.set_title(f"N = {n}, profile at quantile {level}")
    axes[0, 0].legend()
    study.write_figure(figure, "_ellipses")


def draw_violins():
    n = 100
    X, Y, truth = cm.datasets.make_inverse_regression(
        repetitions * (n + 1), 5, 2, case=3, snr=7.5, random_state=study.rng
    )
    X = X.reshape(repetitions, n + 1, -1)
    Y = Y.reshape(repetitions, n + 1, -1)
    true_values = {
        "Γ*": truth.feature_covariance.to_dense()[np.tril_indices(5)],
        "Σ*": truth.residual_covariance[np.tril_indices(2)],
        "A*": truth.coef.ravel(),
        "Absolute error": np.sqrt(2 / np.pi * truth.residual_covariance.diagonal()),
    }
    estimates = []
    for i in trange(repetitions):
        model = cm.InverseRegression("diagonal", debias=False, cv=False).fit(
            X[i, :n], Y[i, :n]
        )
        estimates.append(
            (
                model.feature_covariance_.to_dense()[np.tril_indices(5)],
                model.residual_covariance_[np.tril_indices(2)],
                model.coef_.ravel(),
                np.abs(Y[i, n] - model.predict(X[i, n:])[0]),
            )
        )
    figure, axes = panels(2, 2)
    rows = []
    for ax, (name, true), values in zip(
        axes.flat, true_values.items(), zip(*estimates, strict=True), strict=True
    ):
        ax.violinplot(np.array(values), showextrema=False)
        ax.plot(
            np.arange(1, len(true) + 1), true, "x", color="black", label="True value"
        )
        ax.locator_params(axis="x", integer=True)
        ax.set(title=name, xlabel="Entry")
        biases = (values - true) / np.std(values, axis=0)
        rows.append(
            [
                name,
                len(true),
                with_error(biases[:, np.abs(biases.mean(axis=0)).argmax()], 2),
            ]
        )
    axes[0, 0].legend()
    study.write_table(
        ["Quantity", "Entries", "Largest bias, in standard deviations"], rows
    )
    study.write_figure(figure)


draw_ellipses()
draw_violins()
