"""Every method that Lee, Lee and Lee compare, each tuned, and this package's default,
on their design.
"""

import itertools

import numpy as np
from common import (
    PAPER_COVARIANCE,
    Study,
    operator_loss,
    panels,
    standard_error,
    with_error,
)
from sklearn.base import clone
from tqdm import tqdm

import condmean_fast as cm
from condmean_fast import baselines

study = Study(__file__, __doc__)
orders = (500, 1000)
repetitions = 20
bandwidths = list(range(2, 11))
n_draws = 200
if study.quick:
    orders = (40,)
    repetitions = 2
    bandwidths = [2, 4]
    n_draws = 8

paper = {"fit_intercept": False, "scoring": "loglik", "cv": "loo"}
methods = {
    "Tapering": cm.ConditionalMean(
        cm.TaperedCovariance(bandwidths, **PAPER_COVARIANCE), **paper
    ),
    "Blockwise tapering": cm.BlockwiseTapering(
        bandwidths, [5, 10, 20], **PAPER_COVARIANCE, **paper
    ),
    "Banding": cm.ConditionalMean(
        cm.BandedCovariance(bandwidths, **PAPER_COVARIANCE), **paper
    ),
}
for name, regressor in list(methods.items()):
    methods[f"{name} posterior"] = cm.PosteriorRegressor(
        clone(regressor).set_params(cv=5),
        n_draws=n_draws,
        sampler="windowed",
        random_state=0,
    )
methods |= {
    "Dual MLE": cm.ConditionalMean(
        cm.DualMLECovariance(bandwidths, [0.1, 0.5, 1, 2], standardize=False),
        **paper | {"cv": 10},
    ),
    "Reduced rank": baselines.ReducedRank(alpha="auto", rank=1000, fit_intercept=False),
    "Sparse reduced rank": baselines.SparseReducedRank(fit_intercept=False),
    "SOFAR": baselines.SOFAR(fit_intercept=False),
    "ConditionalMean()": cm.ConditionalMean(),
}

losses = np.empty((len(orders), repetitions, len(methods)))
for (i, p), repetition in tqdm(
    list(itertools.product(enumerate(orders), range(repetitions)))
):
    X, Y, truth = cm.datasets.make_bandable(p // 2, p, random_state=study.rng)
    for j, model in enumerate(methods.values()):
        losses[i, repetition, j] = operator_loss(model.fit(X, Y), truth)

header = ["Method", *(f"Loss, p = {p}" for p in orders)]
rows = [
    [name, *(with_error(loss[:, j]) for loss in losses)]
    for j, name in enumerate(methods)
]
study.write_table(header, rows)
figure, axes = panels(1, len(orders), sharey=True)
for ax, p, loss in zip(axes[0], orders, losses, strict=True):
    ax.barh(
        list(methods)[::-1], loss.mean(axis=0)[::-1], xerr=standard_error(loss)[::-1]
    )
    ax.set(title=f"p = {p}", xlabel="Spectral loss")
study.write_figure(figure)
