"""Figure 1 of Lee, Lee and Lee: mean / sd of (tapering's loss - blockwise tapering's
loss), over k, a and p.
"""

import itertools

import numpy as np
from common import PAPER_COVARIANCE, Study, operator_loss, panels
from tqdm import tqdm

import condmean_fast as cm

study = Study(__file__, __doc__)
orders = (500, 1000)
bandwidths = range(2, 11)
multipliers = (5, 10, 20)
repetitions = 100
n_draws = 200
if study.quick:
    orders = (60, 80)
    bandwidths = (2, 4)
    repetitions = 3
    n_draws = 8
kinds = ("Estimator", "Posterior mean")


def losses(regressor, X, Y, truth, seed):
    posterior = cm.PosteriorRegressor(
        regressor, n_draws=n_draws, sampler="windowed", random_state=seed
    )
    return np.array(
        [operator_loss(model.fit(X, Y), truth) for model in (regressor, posterior)]
    )


gains = np.empty(
    (len(orders), repetitions, len(bandwidths), len(multipliers), len(kinds))
)
raw = {"fit_intercept": False, "cv": False}
for (i, p), repetition in tqdm(
    list(itertools.product(enumerate(orders), range(repetitions)))
):
    sample = cm.datasets.make_bandable(p // 2, p, random_state=study.rng)
    seed = study.rng.integers(2**32)
    for j, k in enumerate(bandwidths):
        tapering = losses(
            cm.ConditionalMean(cm.TaperedCovariance(k, **PAPER_COVARIANCE), **raw),
            *sample,
            seed,
        )
        for m, a in enumerate(multipliers):
            blockwise = losses(
                cm.BlockwiseTapering(k, a, **PAPER_COVARIANCE, **raw), *sample, seed
            )
            gains[i, repetition, j, m] = tapering - blockwise

t_values = gains.mean(axis=1) / np.maximum(gains.std(axis=1, ddof=1), 1e-12)
errors = np.sqrt((1 + t_values**2 / 2) / repetitions)
figure, axes = panels(len(kinds), len(orders), sharex=True, sharey="row")
rows = []
for (n, kind), (i, p) in itertools.product(enumerate(kinds), enumerate(orders)):
    for m, a in enumerate(multipliers):
        values = t_values[i, :, m, n]
        spread = errors[i, :, m, n]
        axes[n, i].errorbar(
            bandwidths, values, spread, marker="o", markersize=3, label=f"a = {a}"
        )
        rows.append([kind, p, a, *(f"{t:.1f}" for t in values), f"{spread.max():.2f}"])
    axes[n, i].axhline(0, color="grey", linewidth=0.8)
    axes[n, i].set(title=f"{kind}, p = {p}", xlabel="k", ylabel="t-value")
axes[0, 0].legend()
study.write_table(
    ["", "p", "a", *(f"k = {k}" for k in bandwidths), "Largest error"], rows
)
study.write_figure(figure)
