"""How much work is done at a time.

Sizes depend on shapes alone, never on the number of threads, so no result does.
"""

import math

# What a batch of folds, draws or rows may take for each of its arrays. These 4 MB stay
# in the last-level cache.
BATCH_FLOATS = 2**19

# A scan of more rows is split, so that a task ends soon enough for Ctrl-C.
ROWS_PER_SCAN = 2**14
_PRODUCTS_PER_SCAN = 2**26


def slices(total: int, step: int) -> list[slice]:
    """Cut 0 to `total` into runs of `step`."""
    step = max(step, 1)
    return [slice(start, min(start + step, total)) for start in range(0, total, step)]


def even_slices(total: int, step: int) -> list[slice]:
    """An even number of equal runs of at most `step`, for threads to share."""
    count = 2 * math.ceil(total / (2 * step))
    return slices(total, math.ceil(total / count))


def batch_size(floats_each: int) -> int:
    """How many items of this size make a batch."""
    return max(BATCH_FLOATS // floats_each, 1)


def batches(total: int, floats_each: int, *, at_least: int = 1) -> list[slice]:
    """Cut `total` items of this size into batches."""
    return slices(total, max(batch_size(floats_each), at_least))


def fits_in_batch(n_floats: float) -> bool:
    return n_floats <= BATCH_FLOATS


def is_worth_keeping(n_floats: float) -> bool:
    """Whether results are small enough to keep, instead of computing them again."""
    return n_floats <= 8 * BATCH_FLOATS


def kept_batches(total: int, floats_each: int) -> list[slice]:
    """Cut `total` items of this size into as many as are worth keeping at once."""
    return slices(total, 8 * BATCH_FLOATS // floats_each)


def fold_batches(n_folds: int, floats_each: int) -> list[slice]:
    """Equal runs of folds.

    A few dozen folds already share out the cost of Python, so only tiny ones come in
    greater numbers.
    """
    size = max(min(batch_size(floats_each), 48), batch_size(8 * floats_each))
    n_batches = math.ceil(n_folds / size)
    return slices(n_folds, math.ceil(n_folds / n_batches))


def draw_batches(n_draws: int, floats_each: int, block: int) -> list[slice]:
    """Runs of whole blocks of posterior draws."""
    n_blocks = max(min(batch_size(floats_each), 256) // block, 1)
    return slices(n_draws, n_blocks * block)


def rows_in_cache(n_columns: int) -> int:
    """How many rows to take through several steps together.

    They take a few hundred kilobytes, but are enough to fill the kernels' vectors.
    """
    in_cache = 2**15 // n_columns // 16 * 16
    for_vectors = min(16, 2**22 // n_columns)
    return max(in_cache, for_vectors, 1)


def rows_per_task(n_columns: int) -> int:
    """A few milliseconds of reading, which is what starting threads takes to repay."""
    return max(2**23 // n_columns, 120)


def columns_per_scan(n_rows: int, n_columns: int, n_products: int) -> int:
    """Long ranges of columns, unless a task would then take seconds."""
    # Reading and centring a value costs as much as twelve products.
    work = n_rows * n_columns * (n_products + 12) // _PRODUCTS_PER_SCAN
    if not work:
        return n_columns
    for_threads = min(work + 1, n_columns // 768)
    for_interrupts = min(work // 32, n_columns // 64)
    return math.ceil(n_columns / max(for_threads, for_interrupts, 1))


def rows_per_leave_out(n_columns: int, n_targets: int) -> int:
    """Rows whose leave-one-out sums, of order `n_targets` each, stay in cache."""
    return max(min(2**21 // n_columns, 2**16 // n_targets**2), 32)


def rows_per_product(n_columns: int) -> int:
    """Rows for one step of a sum of products, such as a Gram matrix.

    BLAS needs many to run at full speed, unless they are very long.
    """
    return max(batch_size(n_columns), min(1024, 2**22 // n_columns), 8)
