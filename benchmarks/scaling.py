"""Time and extra memory against p, up to a million, and at ten times the rows."""

import tracemalloc
import warnings
from pathlib import Path
from timeit import timeit

import matplotlib.pyplot as plt
import numpy as np
from cases.common import curves
from ratios import table
from threadpoolctl import threadpool_limits

import condmean_fast as cm

tapering = cm.ConditionalMean(cm.TaperedCovariance(10, 0.5), cv=False)
MODELS = {
    "Tapering, fixed": tapering,
    "BlockwiseTapering()": cm.BlockwiseTapering(),
    "InverseRegression('diagonal')": cm.InverseRegression("diagonal"),
    "Posterior, 16 draws": cm.PosteriorRegressor(tapering, n_draws=16, random_state=0),
    "ConditionalMean()": cm.ConditionalMean(),
    "InverseRegression()": cm.InverseRegression(),
}
ORDERS = (1000, 10_000, 100_000, 1_000_000)


def measure(model, Z):
    """Seconds and megabytes to fit and give regions."""

    def job():
        model.fit(Z[:, :-3], Z[:, -3:])
        if model.cv_:
            model.predict_region(Z[:10, :-3], 0.9)

    tracemalloc.start()
    seconds = timeit(job, number=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if seconds < 2:  # where tracing is a noticeable share
        seconds = timeit(job, number=1)
    return seconds, peak / 1e6


warnings.simplefilter("ignore")
with threadpool_limits(1):
    by_order = np.array(
        [
            [measure(model, Z) for model in MODELS.values()]
            for Z in (curves(50, p) for p in ORDERS)
        ]
    )
    by_rows = np.array(
        [
            [measure(model, Z) for model in MODELS.values()]
            for Z in (curves(n, 200) for n in (2000, 20_000))
        ]
    )

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, values, label in zip(
    axes, by_order.T, ("Seconds", "Extra memory, MB"), strict=True
):
    ax.loglog(ORDERS, values.T, "o-", label=list(MODELS))
    ax.set(xlabel="p, with 50 rows", ylabel=label)
axes[1].loglog(
    ORDERS, np.array(ORDERS) * 50 * 8 / 1e6, ":", color="black", label="The input"
)
figure.legend(*axes[1].get_legend_handles_labels(), loc="outside right center")
Path("results").mkdir(exist_ok=True)
figure.savefig("results/scaling.png", dpi=80)
columns = np.concatenate([by_order[1:3], by_rows]).transpose(1, 0, 2)
rows = [
    [name, *(f"{s:.2g} s, {mb:.0f} MB" for s, mb in row)]
    for name, row in zip(MODELS, columns, strict=True)
]
print(
    table(["Model", "50 × 10,000", "50 × 100,000", "2,000 × 200", "20,000 × 200"], rows)
)
