"""Threads that survive fork, follow the BLAS limit and stop on Ctrl-C."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from os import cpu_count
from typing import Any, TypeVar

from ._batches import even_slices

Task = TypeVar("Task")
Result = TypeVar("Result")

# OpenBLAS aborts the process when about 64 threads call it at once.
_MAX_THREADS = 32
_worker = threading.local()
_blas_lock = threading.Lock()


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count(n_threads: int | None = None) -> int:
    """`n_threads`, or as many as BLAS is allowed at this moment.

    Work inside a worker stays on that worker.
    """
    if hasattr(_worker, "abandoned"):
        return 1
    if n_threads is None:
        n_threads = min(
            (library.num_threads for library in _blas().lib_controllers),
            default=cpu_count() or 1,
        )
    return min(n_threads, _MAX_THREADS)


def check_interrupt() -> None:
    """Stop this worker if the call that it serves has failed or got Ctrl-C.

    In the main thread, a kernel's call to any Python function lets Ctrl-C through.
    """
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError


def interruptible(items: Iterable[Task]) -> Iterator[Task]:
    for item in items:
        check_interrupt()
        yield item


def imap(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_threads: int | None = None,
) -> Iterator[Result]:
    """Results in the order of the tasks, with few of them in memory at a time."""
    n_workers = min(thread_count(n_threads), len(tasks)) if len(tasks) > 1 else 1
    if n_workers == 1:
        yield from map(function, interruptible(tasks))
        return
    # Stops the loops inside the workers, after an error or Ctrl-C.
    abandoned = threading.Event()
    # A pool lives for one call, because its threads would not survive a fork.
    pool = ThreadPoolExecutor(
        n_workers, initializer=lambda: setattr(_worker, "abandoned", abandoned)
    )
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > 2 * n_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def fill_ranges(
    fill: Callable[[int, int], bool],
    total: int,
    step: int,
    n_threads: int | None = None,
) -> bool:
    """Call a kernel on ranges of 0 to `total`, in threads, until it returns False."""
    if step >= total:
        return fill(0, total)
    parts = even_slices(total, step)
    return all(imap(lambda part: fill(part.start, part.stop), parts, n_threads))


@contextmanager
def threads_instead_of_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield its former number for our own workers."""
    # The limit is process-wide, so a second caller must not save and later restore the
    # first one's value.
    if thread_count() == 1 or not _blas_lock.acquire(blocking=False):
        yield 1
        return
    try:
        n_threads = thread_count()
        with _blas().limit(limits=1):
            yield n_threads
    finally:
        _blas_lock.release()


def without_blas_threads(is_small: bool) -> AbstractContextManager[Any]:
    """Hold BLAS to one thread during a small job.

    NumPy's and SciPy's BLAS each keep idle workers spinning, which stalls a short
    threaded call to the other.
    """
    return threads_instead_of_blas() if is_small else nullcontext()


def with_progress(
    results: Iterable[Result], total: int, label: str, show: bool
) -> Iterable[Result]:
    if not show:
        return results
    from tqdm.auto import tqdm

    return tqdm(results, total=total, desc=label)
