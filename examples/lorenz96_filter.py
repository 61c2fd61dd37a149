"""A localised ensemble Kalman filter on the Lorenz-96 ring, beside a dense one."""

import numpy as np

import condmean_fast as cm

N_STATES = 200
N_MEMBERS = 20
RADIUS = 12
NOISE = 0.5  # the variance of each observation's error

rng = np.random.default_rng(0)
observed = np.arange(0, N_STATES, 2)
grid = cm.Positions(np.arange(N_STATES), period=N_STATES)
sites = cm.Positions(observed, period=N_STATES)


def analysis(ensemble, observations):
    images = ensemble[:, observed]
    among = cm.tapered_covariance(images, RADIUS, positions=sites, ddof=1)
    across = cm.cross_covariance(
        ensemble, images, RADIUS, positions=(grid, sites), ddof=1
    )
    misfits = observations - images
    weights = among.add_diagonal(NOISE).solve(misfits.T)
    return ensemble + (across @ weights).T


def dense_analysis(ensemble, observations):
    lags = np.abs(np.subtract.outer(np.arange(N_STATES), np.arange(N_STATES)))
    z = np.maximum(2 * np.minimum(lags, N_STATES - lags) / RADIUS, 1e-9)
    near = np.polyval([-1 / 4, 1 / 2, 5 / 8, -5 / 3, 0, 1], z)
    far = np.polyval([1 / 12, -1 / 2, 5 / 8, 5 / 3, -5, 4], z) - 2 / (3 * z)
    across = (np.cov(ensemble.T) * np.select([z <= 1, z < 2], [near, far]))[:, observed]
    among = across[observed] + NOISE * np.eye(len(observed))
    misfits = observations - ensemble[:, observed]
    return ensemble + misfits @ np.linalg.solve(among, across.T)


def advance(x, step=0.05):
    """One Runge-Kutta step of Lorenz's (1996) model, with a forcing of 8."""

    def slope(x):
        return (np.roll(x, -1, -1) - np.roll(x, 2, -1)) * np.roll(x, 1, -1) - x + 8

    a = slope(x)
    b = slope(x + step / 2 * a)
    c = slope(x + step / 2 * b)
    return x + step / 6 * (a + 2 * b + 2 * c + slope(x + step * c))


truth = rng.normal(2, 3, N_STATES)
ensemble = truth + rng.standard_normal((N_MEMBERS, N_STATES))
errors = []
gaps = []
for _ in range(300):
    truth = advance(truth)
    ensemble = advance(ensemble)
    ensemble += 0.05 * (ensemble - ensemble.mean(axis=0))  # inflation
    measured = rng.normal(truth[observed], np.sqrt(NOISE))
    perturbed = rng.normal(measured, np.sqrt(NOISE), (N_MEMBERS, len(observed)))
    expected = dense_analysis(ensemble, perturbed)
    ensemble = analysis(ensemble, perturbed)
    gaps.append(np.abs(ensemble - expected).max())
    errors.append(np.sqrt(np.mean((ensemble.mean(axis=0) - truth) ** 2)))

print(
    f"RMSE {np.mean(errors[100:]):.2f}, with observations off by {np.sqrt(NOISE):.2f}"
)
print(f"Digits shared with the dense filter: {-np.log10(max(gaps)):.0f}")
