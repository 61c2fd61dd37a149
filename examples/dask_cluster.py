"""Tune, fit and predict on a Dask cluster.

Without an address, it starts two workers on this machine.
"""

import argparse

import dask.array as da
from dask.distributed import Client, LocalCluster

import condmean_fast as cm


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scheduler",
        nargs="?",
        help="such as tcp://scheduler:8786; its workers need condmean_fast",
    )
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--columns", type=int, default=4000)
    options = parser.parse_args()

    with Client(
        options.scheduler
        or LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    ):
        noise = da.random.default_rng(0).standard_normal(
            (options.rows, options.columns + 1), chunks=(2000, 2500)
        )
        rows = noise[:, 1:] + 0.8 * noise[:, :-1]
        X = rows[:, :-3]
        Y = rows[:, -3:]
        model = cm.ConditionalMean(
            cm.TaperedCovariance(k=[1, 2, 8], eps=0.02), cv=3
        ).fit(X, Y)
        print("Chose", model.best_params_)
        print(
            "Squared error of each response",
            ((model.predict(X) - Y) ** 2).mean(axis=0).compute().round(2),
        )


if __name__ == "__main__":
    main()
