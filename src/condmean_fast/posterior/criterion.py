"""The Bayesian criterion: the held-out log predictive density."""

from collections.abc import Sequence

import numpy as np

from .._parallel import imap, threads_instead_of_blas, with_progress
from .._typing import Array
from ..linalg.dense import gathered
from ..models.model import Model
from ..moments.folds import Folds
from ..moments.moments import Moments
from ..moments.table import Table
from .plan import SamplingPlan


def log_predictive_densities(
    table: Table,
    folds: Folds,
    models: Sequence[Model],
    plan: SamplingPlan,
    center: bool,
    n_draws: int,
    seed: int,
    progress: bool,
) -> Array:
    """For each held-out row and model, the log of the density's mean over that fold's draws, which all models share."""
    table.check_rows_fit(folds.sizes.max())  # every draw reads the fold's test rows
    whole = table.moments(plan.needs, center)

    def on_fold(fold: int) -> Array:
        batch = folds.batch(table, whole, plan.needs, slice(fold, fold + 1))
        columns = np.concatenate(list(table.map_rows(lambda rows: rows, batch.test)), axis=1).mT
        columns = gathered(columns, batch.moments.mean)

        def log_totals(draws: Moments) -> Array:
            stacked = np.broadcast_to(columns, (len(draws.count), *columns.shape[1:]))
            laws = (model.law(draws) for model in models)
            return np.logaddexp.reduce([law.residual.log_density(law.errors(stacked)) for law in laws], axis=1)

        totals = list(plan.sampler(batch.moments, (seed, 1, fold)).map(log_totals, n_draws))
        return np.logaddexp.reduce(totals).T - np.log(n_draws)

    n_folds = len(folds)
    with threads_instead_of_blas() as n_threads:
        results = imap(on_fold, range(n_folds), n_threads)
        return np.concatenate(list(with_progress(results, n_folds, "Folds", progress)))
