"""Running chains here, in local processes, or on any executor.

Each task is one point, and returns its chain with it. So every point reaches the caller as soon as it is finished, and
workers need no shared memory or disk.
"""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from typing import Any

import cloudpickle

from varsolve import checks
from varsolve.errors import InputError, LimitError
from varsolve.sweeps.chain import Chain
from varsolve.sweeps.result import SweepPoint

_CLUSTER_CHAIN = 5  # an executor does not say how many workers it has


def workers(jobs: int | None, executor: Any) -> int | Executor:
    """Return the executor, or the number of local processes, which is at most the number of cores."""
    if executor is None:
        return 1 if jobs is None else min(checks.count(jobs, "jobs"), _cores())
    if jobs is not None:
        raise InputError("give jobs or executor, not both")
    if hasattr(executor, "get_executor"):  # a Dask client
        return executor.get_executor()
    if not hasattr(executor, "submit"):
        raise InputError(f"executor must be a concurrent.futures executor, not {checks.shown(executor)}")
    return executor


def run(chains: list[Chain], workers: int | Executor) -> Generator[SweepPoint, None, None]:
    """Use up the chains, and yield their points as they are finished."""
    count = sum(len(chain.setups) for chain in chains)
    if not isinstance(workers, int):
        yield from _spread(chains, workers, _CLUSTER_CHAIN)
    elif (jobs := min(workers, count)) <= 1:
        while chains:
            yield from chains.pop(0).points()
    else:
        # Forking would copy the locks of running threads.
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (_cores() // jobs,))
        try:
            _hold_interrupts(True)  # workers inherit this, and so print no traceback while they start
            for _ in range(jobs):
                pool.submit(int)  # all start now, side by side
            _hold_interrupts(False)
            yield from _spread(chains, pool, math.ceil((count - 1) / jobs))
        except BrokenExecutor:
            raise LimitError(
                "a worker died: use fewer jobs if memory ran out, and guard a script with if __name__ == '__main__'"
            ) from None
        finally:
            _hold_interrupts(False)
            pool.shutdown(cancel_futures=True)


def _spread(chains: list[Chain], executor: Executor, length: int) -> Generator[SweepPoint, None, None]:
    """The first point of each chain finds the model and the limits. The rest then go on in parts, side by side."""
    pending: set[Future[bytes]] = set()
    try:
        while chains or pending:
            while chains:
                pending.add(executor.submit(_advance, cloudpickle.dumps(chains.pop(0))))
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):  # failures last
                point, rest = cloudpickle.loads(future.result())
                chains += rest.split(length)
                yield point
    finally:
        for future in pending:
            future.cancel()


def _advance(payload: bytes) -> bytes:
    """Solve one point. Densities, kernels and Ψ may be closures, which an executor's own pickle may refuse."""
    chain = cloudpickle.loads(payload)
    return cloudpickle.dumps((chain.advance(), chain))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _hold_interrupts(hold: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK if hold else signal.SIG_UNBLOCK, [signal.SIGINT])


def _start_worker(threads: int) -> None:
    """Take a share of the cores, end silently at Ctrl-C, and never outlive the parent."""
    os.environ.setdefault("NUMBA_NUM_THREADS", str(threads))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _hold_interrupts(False)

    def follow(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=follow, args=[multiprocessing.parent_process()], daemon=True).start()
