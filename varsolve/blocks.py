"""Work on large arrays in blocks, which bound its memory and fit the cache, and on several cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from threading import Lock
from typing import Any, TypeVar

Result = TypeVar("Result")

CACHE = 2**15  # the numbers that are handled at once where speed depends on the cache
_WORTH_THREADS = 8  # tasks
_BLOCKS_PER_TASK = 8
_MOST_THREADS = 8  # whose blocks fit into the memory that is set aside for the libraries
_HOLDS_BLAS = Lock()  # its limit is the whole process's, so two callers would restore each other's


def slices(count: int, step: float) -> Iterator[slice]:
    """Yield consecutive slices that cover `count` items."""
    size = max(int(step), 1)
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


def cores() -> int:
    """Return the number of threads that BLAS would use, which users and a sweep's workers can limit."""
    return max((pool["num_threads"] for pool in _blas().info()), default=1)


def threaded(work: Callable[[slice], Result], parts: Iterable[slice]) -> Iterator[Result]:
    """Yield `work` on each part, in order. Each should take a millisecond or more, mostly in NumPy, and 10 MB at most.

    BLAS is held to one thread meanwhile, so that all the work runs in parallel and not just the matrix products.
    A caller that stops early must close the iterator.
    """
    parts = list(parts)
    count = min(cores(), _MOST_THREADS) if len(parts) >= _WORTH_THREADS else 1
    if count == 1 or not _HOLDS_BLAS.acquire(blocking=False):
        yield from map(work, parts)
        return
    try:
        yield from _in_pool(work, parts, count)
    finally:
        _HOLDS_BLAS.release()


def _in_pool(work: Callable[[slice], Result], parts: list[slice], count: int) -> Iterator[Result]:
    from concurrent.futures import ThreadPoolExecutor

    with _blas().limit(limits=1), ThreadPoolExecutor(count) as pool:
        pending = deque(pool.submit(work, part) for part in parts[: count + 1])
        for part in parts[count + 1 :]:
            yield pending.popleft().result()
            pending.append(pool.submit(work, part))
        while pending:
            yield pending.popleft().result()


def for_rows(work: Callable[[slice], object], shape: tuple[int, ...]) -> None:
    """Call `work` on each block of the rows of a matrix, in any order."""
    blocks = list(slices(shape[0], 2 * CACHE / shape[1]))
    list(threaded(lambda task: list(map(work, blocks[task])), slices(len(blocks), _BLOCKS_PER_TASK)))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
