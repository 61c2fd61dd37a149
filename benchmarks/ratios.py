"""Time every public call beside its fastest baseline, in one run, and write the tables
of ratios.
"""

import argparse
import re
import time
import timeit
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cases import FIXED_SUITES, FORMS, SIZED_SUITES, SIZES, SUITES_ON_ROWS
from cases.common import Limit, Repeated
from threadpoolctl import ThreadpoolController, threadpool_limits

NEAR_LIMIT = 1.3
pools = cache(ThreadpoolController)


def best_seconds(*calls, rounds=3):
    """Calls take turns, so that drift hits them alike.

    Quick ones run in loops, and slow ones once or twice.
    """
    first = [timeit.timeit(call, number=1) for call in calls]
    loops = [max(int(0.005 / seconds), 1) for seconds in first]
    best = list(first)
    for turn in range(rounds):
        if max(pool["num_threads"] for pool in pools().info()) > 1:
            # BLAS's idle workers spin for a while, on the cores that our threads need.
            time.sleep(0.05)
        for i, call in enumerate(calls):
            if best[i] < 0.3 or (turn == 0 and first[i] < 8):
                best[i] = min(best[i], timeit.timeit(call, number=loops[i]) / loops[i])
    return [
        seconds * getattr(call, "times", 1)
        for seconds, call in zip(best, calls, strict=True)
    ]


@cache
def square():
    return np.ones((800, 800))


def limit_calls(limit):
    """One pass over as much memory, and as many flops at dgemm's rate.

    The longer of the two is the limit.
    """
    source = np.ones((limit.read // 8192 + 1, 1024))
    weights = np.ones(1024)
    other = square().copy()
    return (lambda: (source @ weights, np.ones(limit.written))), Repeated(
        lambda: square() @ other, limit.flops / 800**3 / 2
    )


def measure(ours, *others):
    limits = [
        call
        for other in others
        if isinstance(other, Limit)
        for call in limit_calls(other)
    ]
    baselines = [other for other in others if not isinstance(other, Limit)]
    seconds, *rest = best_seconds(ours, *baselines, *limits)
    over_limit = seconds / max(rest[len(baselines) :]) if limits else np.nan
    return {
        "ms": seconds * 1e3,
        "ratio": min(rest[: len(baselines)]) / seconds,
        "over_limit": over_limit,
    }


def runs():
    """Each suite with its size, form and number of threads.

    Other forms than C order run on one thread.
    """
    for suite in SIZED_SUITES:
        for size, n_threads in product(SIZES, (1, 2)):
            yield suite, size, "C order", n_threads
        for size, form in product(
            SIZES, list(FORMS)[1:] if suite in SUITES_ON_ROWS else ()
        ):
            yield suite, size, form, 1
    for suite, n_threads in product(FIXED_SUITES, (1, 2)):
        yield suite, "fixed", "C order", n_threads


def measure_all(pattern):
    records = []
    for suite, size, form, n_threads in runs():
        if not re.search(pattern, f"{suite.__name__} {size} {form} {n_threads}"):
            continue
        with threadpool_limits(n_threads):
            for name, *calls in (
                suite(*SIZES[size], FORMS[form]) if size in SIZES else suite()
            ):
                records.append(
                    {
                        "call": name,
                        "size": size,
                        "form": form,
                        "threads": n_threads,
                        **measure(*calls),
                    }
                )
    return pd.DataFrame(records)


def ratio_text(record):
    mark = "†" if record.ratio < 2 and record.over_limit <= NEAR_LIMIT else ""
    return f"{record.ratio:.{0 if record.ratio >= 9.95 else 1}f}×{mark}"


def timed_cell(records):
    return "".join(
        f"{ratio_text(record)} ({float(f'{record.ms:.2g}'):g})"
        for record in records.itertuples()
    )


def least_cell(records, label=lambda record: ""):
    return "".join(
        ratio_text(record) + label(record)
        for record in records.nsmallest(1, "ratio").itertuples()
    )


def table(header, rows):
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)
    )


def tables(results):
    sized = []
    fixed = []
    for name, records in results.groupby("call", sort=False):
        plain = records.query("form == 'C order' and threads == 1")
        beyond_tiny = records.query("size != 'tiny'")
        threaded = least_cell(beyond_tiny.query("threads == 2"))
        if (records["size"] == "fixed").all():
            fixed.append([name, timed_cell(plain), threaded])
            continue
        forms = least_cell(
            beyond_tiny.query("form != 'C order'"), lambda record: f" {record.form}"
        )
        sized.append(
            [
                name,
                *(timed_cell(plain[plain["size"] == size]) for size in SIZES),
                threaded,
                forms,
            ]
        )
    sizes = [f"{n:,} × {p:,}" for n, p in SIZES.values()]
    bands = results.query(
        "call.str.startswith('banded_cov') and form == 'C order' and threads == 1 "
        "and size != 'tiny'"
    )
    limits = [
        [name, *map("{:.2f}".format, rows.over_limit)]
        for name, rows in bands.groupby("call", sort=False)
    ]
    return [
        table(["Call", *sizes, "Two threads", "Other forms"], sized),
        table(["Job", "One thread", "Two threads"], fixed),
        table(["Time over the limit", *sizes[1:]], limits),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        default="",
        help='a regular expression for runs such as "band_algebra wide int8 1"',
    )
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    results = measure_all(options.only)
    options.out.mkdir(parents=True, exist_ok=True)
    results.sort_values("ratio").to_csv(
        options.out / "ratios.csv", index=False, float_format="%.3g"
    )
    text = "\n\n".join(tables(results)) + "\n"
    (options.out / "ratios.md").write_text(text, encoding="utf-8")
    print(text)
