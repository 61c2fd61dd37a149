"""Time every public call beside its fastest baseline, in one run, and write the tables of ratios."""

import argparse
import timeit
import warnings
from pathlib import Path

import numpy as np
from cases import FIXED_SUITES, SIZED_SUITES, SIZES, curves
from threadpoolctl import threadpool_limits

import condmean_fast as cm


def best_seconds(*calls, rounds=3):
    """Calls take turns, so that drift hits them alike. Quick ones run in loops, and slow ones once or twice."""
    first = [timeit.timeit(call, number=1) for call in calls]
    loops, best = [max(int(0.005 / seconds), 1) for seconds in first], list(first)
    for turn in range(rounds):
        for i, call in enumerate(calls):
            if best[i] < 1.5 or (turn == 0 and best[i] < 8):
                best[i] = min(best[i], timeit.timeit(call, number=loops[i]) / loops[i])
    return [seconds * getattr(call, "times", 1) for seconds, call in zip(best, calls, strict=True)]


def cell(ours, *baselines):
    seconds, *others = best_seconds(ours, *baselines)
    ratio = min(others) / seconds
    return f"{ratio:.{0 if ratio >= 10 else 1}f}× ({float(f'{seconds * 1e3:.2g}'):g})"


def table(header, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


def sized_table(only):
    columns = [(size, 1) for size in SIZES] + [("large", 2)]
    cells = {}
    for suite in SIZED_SUITES:
        for size, n_threads in columns if only in suite.__name__ else ():
            with threadpool_limits(n_threads):
                for name, *calls in suite(*SIZES[size]):
                    cells.setdefault(name, {})[size, n_threads] = cell(*calls)
    header = ["Call", *(f"{n:,} × {p:,}" for n, p in SIZES.values()), "The last, two threads"]
    return table(header, [[name, *(row.get(column, "") for column in columns)] for name, row in cells.items()])


def fixed_table(only):
    rows = [[name, cell(*calls)] for suite in FIXED_SUITES if only in suite.__name__ for name, *calls in suite()]
    return table(["Job", "Times faster (ms)"], rows)


def limit_table():
    """The band kernel against the longer of one read of the data and its flops at dgemm's rate."""
    Z, square = curves(4000, 9000), curves(1500, 1500)
    read, product = best_seconds(lambda: Z @ Z[0], lambda: square @ np.asfortranarray(square))
    rows = []
    for k in (8, 32, 128):
        limit = max(read, product * Z.size * (k + 1) / 1500**3)
        (seconds,) = best_seconds(lambda k=k: cm.banded_covariance(Z, k))
        rows.append([str(k), f"{seconds * 1e3:.0f}", f"{limit * 1e3:.0f}", f"{seconds / limit:.2f}"])
    return table(["k", "Time, ms", "Limit, ms", "Time over limit"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the suites whose name holds this word")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        tables = [sized_table(options.only), fixed_table(options.only)] + ([] if options.only else [limit_table()])
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "ratios.md").write_text("\n\n".join(tables) + "\n", encoding="utf-8")
    print("\n\n".join(tables))
