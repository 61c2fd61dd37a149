"""Time the Bayesian leave-one-out search over k = 2 to 10, with 1,000 draws in each of
250 folds, at p = 500.
"""

import time

import condmean_fast as cm

X, Y, _ = cm.datasets.make_bandable(250, 500, random_state=0)
covariance = cm.TaperedCovariance(k=list(range(2, 11)), eps=0.5, standardize=False)
point = cm.ConditionalMean(covariance, fit_intercept=False, cv="loo", scoring="loglik")
start = time.perf_counter()
model = cm.PosteriorRegressor(point, random_state=0, verbose=True).fit(X, Y)
print(
    f"{time.perf_counter() - start:.0f} s, sampler {model.sampler_}, chose "
    f"{model.best_params_}"
)
