"""Squared spectral loss of blockwise tapering against n, beside the minimax rate n^(-2α
/ (2α + 1)).
"""

import itertools

import numpy as np
from common import Study, operator_loss, panels, standard_error, with_error
from tqdm import tqdm

import condmean_fast as cm

study = Study(__file__, __doc__)
decays = (0.1, 0.3, 0.5, 1.0)
sizes = 250 * 2 ** np.arange(6)
p = 1000
repetitions = 20
if study.quick:
    decays = (0.5,)
    sizes = np.array([50, 100])
    p = 60
    repetitions = 2
choices = ("k from the theory", "k tuned")

losses = np.empty((len(decays), repetitions, len(sizes), len(choices)))
for (i, alpha), repetition in tqdm(
    list(itertools.product(enumerate(decays), range(repetitions)))
):
    X, Y, truth = cm.datasets.make_bandable(
        sizes[-1], p, alpha=alpha, random_state=study.rng
    )
    for j, n in enumerate(sizes):
        k = round(n ** (1 / (2 * alpha + 1)))
        theory = cm.BlockwiseTapering(
            k, 2, np.sqrt(k / n), standardize=False, fit_intercept=False, cv=False
        )
        for m, model in enumerate((theory, cm.BlockwiseTapering())):
            losses[i, repetition, j, m] = (
                operator_loss(model.fit(X[:n], Y[:n]), truth) ** 2
            )

figure, axes = panels(1, len(decays), sharey=True)
rows = []
for ax, alpha, loss in zip(axes[0], decays, losses, strict=True):
    rate = -2 * alpha / (2 * alpha + 1)
    slopes = []
    for m, choice in enumerate(choices):
        ax.errorbar(
            sizes,
            loss[:, :, m].mean(axis=0),
            standard_error(loss[:, :, m]),
            marker="o",
            label=choice,
        )
        slopes.append(
            with_error(np.polyfit(np.log(sizes), np.log(loss[:, :, m]).T, 1)[0], 2)
        )
    ax.plot(
        sizes,
        loss[:, 0, 0].mean() * (sizes / sizes[0]) ** rate,
        ":",
        color="black",
        label="Minimax rate",
    )
    ax.set(title=f"α = {alpha}", xlabel="n", xscale="log", yscale="log")
    ax.set_xticks(sizes, map(str, sizes))
    ax.minorticks_off()
    rows.append([alpha, f"{rate:.2f}", *slopes])
axes[0, 0].set(ylabel="Squared loss")
axes[0, 0].legend()
study.write_table(
    ["α", "Minimax slope", *(f"Slope, {choice}" for choice in choices)], rows
)
study.write_figure(figure)
