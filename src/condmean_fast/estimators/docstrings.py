"""Docstring entries that several estimators share."""

import re
import textwrap
from typing import TypeVar

Documented = TypeVar("Documented")

_CV = """\
cv : "auto", "loo", int, splitter or False, default="auto"
    "auto" is leave-one-out where that is cheap, else ten unshuffled folds. False needs fixed parameters.
verbose : bool, default=False
    Show a progress bar."""

_SEARCH = """\
best_params_ : dict
    The best single candidate.
cv_, cv_results_, best_score_
    The resampling used, and each candidate's "params" and "mean_test_score" (higher is better)."""

_STANDARDIZE = """\
standardize : bool, default=True
    Act on the correlation matrix and keep the sample's variances. False acts in the data's units."""

_ENTRIES = {
    "eps": """\
eps : float, list or "auto", default="auto"
    A positive floor on the least eigenvalue.""",
    "ridge": """\
ridge : float, list or "auto", default="auto"
    Added to the diagonal of the sample covariance S, which has divisor n.""",
    "n_factors": """\
n_factors : int, list or "auto", default=0
    Principal components that are kept whole. The band and its floor apply to what they leave.""",
    "standardize": _STANDARDIZE,
    "cv": _CV,
    "covariance_options": f"""\
{_STANDARDIZE}
assume_centered : bool, default=False
    Take the mean to be zero.
{_CV}""",
    "covariance_attributes": f"""\
Attributes
----------
location_ : array of shape (p,)
covariance_ : SymmetricBand or StructuredMatrix of shape (p, p)
bandwidth_ : int
    The greatest lag of the banded part.
shift_ : float
    What was added to the diagonal, on the correlation scale if `standardize`.
{_SEARCH}""",
    "fit_intercept": """\
fit_intercept : bool, default=True
    Centre each column. False takes every mean to be zero.""",
    "scoring": """\
scoring : {"r2", "loglik"}, default="r2"
    Held-out R², averaged over the responses, or the paper's held-out conditional log density.""",
    "regressor_attributes": f"""\
coef_ : array of shape (q, p0)
    Built on demand, up to 1 GB.
intercept_ : array of shape (q,)
operator_ : ConditionalOperator
    `coef_` in compact form.
cv_residuals_ : array of shape (tested rows, q)
    Held-out residuals, each from a model that was chosen without its fold.
{_SEARCH}""",
    "components": """\
components_ : list of (weight, estimator)
    The blend, heaviest first, with every parameter fixed.""",
    "solver_options": """\
tol : float, default=1e-6
    Stop when no entry moves by more than this share of the largest factor. Folds stop at 1e-3, or after 15 iterations.
max_iter : int, default=5000""",
    "solver_attributes": """\
objective_ : float
rank_, n_iter_ : int""",
    "posterior_options": """\
n_draws : int, default=1000
prior_df : float, optional
    Degrees of freedom of the inverse-Wishart prior, above p - 1. The default is p + 2.
prior_scale : float or array of shape (p,), optional
    The diagonal of the prior's scale matrix, in the data's units. The default is the sample variances.
sampler : {"auto", "exact", "windowed"}, default="auto"
    "auto" takes the windowed sampler where the exact one is costly and distant correlations are at noise level.
random_state : int, Generator, RandomState or None, default=None
    One seed gives the same draws on any number of threads.
verbose : bool, default=False
    Show a progress bar.""",
}


def shared_docs(documented: Documented) -> Documented:
    """Replace each line that holds only `{name}` by that entry."""
    if documented.__doc__:
        documented.__doc__ = re.sub(
            r"^( *)\{(\w+)\}$", lambda line: textwrap.indent(_ENTRIES[line[2]], line[1]), documented.__doc__, flags=re.M
        )
    return documented
