"""Running a contender in a process of its own, for its time and its peak memory, and printing tables.

A job is a function, with its arguments, that prepares the work and returns it as a function. Only the latter is timed.
"""

import argparse
import math
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

OPTIONS = argparse.Namespace()  # those of the command line
Work = Callable[[], Any]
_PREPARING = 300  # the seconds that a job may take before its work
_LOADING = 2  # the seconds of a later job beyond which loading no longer matters, and one call will do
_ENOUGH = 0.1  # the seconds of repeated calls
_BUSY = 4  # the wall time allowed for each second of CPU time


def sized(full: Any, quick: Any) -> Any:
    """Return the one that `--quick` chooses."""
    return quick if OPTIONS.quick else full


@dataclass(frozen=True)
class Run:
    """The least time of some calls, the peak of the process so far, the last result, and the time of the first call.

    `mark` is "> " if the work was cut off. If it failed, the time is NaN.
    """

    seconds: float = math.nan
    gigabytes: float = math.nan
    value: Any = math.nan
    first: float = math.nan
    mark: str = ""

    @property
    def time(self) -> str:
        if math.isnan(self.seconds):
            return "failed"
        return self.mark + (f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{1e3 * self.seconds:.3g} ms")

    def __str__(self) -> str:
        return self.time + ("" if math.isnan(self.gigabytes) else f", {self.mark}{self.gigabytes:.2f} GB")

    def against(self, them: "Run") -> tuple[str, str, str]:
        """Return how many times faster and smaller this run is, and how far its result is from theirs."""
        differ = math.nan if self.value is None or them.value is None else abs(self.value - them.value)
        speed, memory = times(them.seconds / self.seconds, them.mark), times(them.gigabytes / self.gigabytes, them.mark)
        return speed, memory, "" if math.isnan(differ) else f"{differ:.0e}"


def times(ratio: float, mark: str = "") -> str:
    """Return a ratio as text."""
    return "" if math.isnan(ratio) else f"{mark}{ratio:.{0 if ratio >= 100 else 1 if ratio >= 2 else 2}f}×"


def fastest(runs: Sequence[Run]) -> Run:
    """Return the fastest run that did not fail."""
    return min(runs, key=lambda run: (math.isnan(run.seconds), run.seconds))


def heading(*names: str) -> None:
    """Begin a table."""
    print()
    row(*names)
    print("|---" * len(names) + "|", flush=True)


def row(*cells: Any) -> None:
    """Print a row of a table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def measure(prepare: Callable[..., Work], *arguments: Any, limit: float = 600, again: float = 0) -> Run:
    """Run one job in a fresh process, and cut its work off after `limit` seconds."""
    return measure_all([partial(prepare, *arguments)], [limit], again)[0]


def measure_all(jobs: Sequence[Callable[[], Work]], limits: Sequence[float], again: float = 0) -> list[Run]:
    """Run jobs one after another in one fresh process. Those after one that is cut off or fails get a new one.

    A first call may load or compile. If it takes under `again` seconds, a second follows, and more if they are short.
    """
    here, there = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_child, args=(jobs, again, OPTIONS, there))
    process.start()
    there.close()
    runs: list[Run] = []
    try:
        for limit in limits:
            _received(here, _PREPARING)
            if not here.poll(limit * (_BUSY if OPTIONS.cpu else 1)):
                runs.append(Run(limit, _peak(process.pid) if sys.platform == "linux" else math.nan, mark="> "))
                break
            here.recv()
            runs.append(_received(here, _PREPARING))
    except (EOFError, TimeoutError):
        runs.append(Run())
    finally:
        process.kill()
        process.join()
    return runs + (measure_all(jobs[len(runs) :], limits[len(runs) :], again) if len(runs) < len(jobs) else [])


def python(*arguments: Any) -> Work:
    """Prepare to run Python with these arguments in an empty folder, as a user would from a shell."""
    paths = [str(Path(__file__).parents[1]), *map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep))]

    def run() -> None:
        with tempfile.TemporaryDirectory() as folder:
            line, environment = (
                [sys.executable, *map(str, arguments)],
                os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            )
            done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)

    return run


def _received(pipe: Any, limit: float) -> Any:
    if not pipe.poll(limit):
        raise TimeoutError
    return pipe.recv()


def _child(jobs: Sequence[Callable[[], Work]], again: float, options: argparse.Namespace, pipe: Any) -> None:
    vars(OPTIONS).update(vars(options))
    clock = _cpu_time if options.cpu else time.perf_counter
    try:
        for job in jobs:
            work, seconds = job(), list[float]()
            pipe.send("prepared")
            while not seconds or (seconds[0] < again and sum(seconds[1:]) < _ENOUGH):
                started = clock()
                value = work()
                seconds.append(clock() - started)
                if len(seconds) == 1:
                    pipe.send("in time")
            again = min(again, _LOADING)
            pipe.send(Run(min(seconds), max(_peak(os.getpid()), _usage(resource.RUSAGE_CHILDREN)), value, seconds[0]))
    except Exception:
        traceback.print_exc()


def _cpu_time() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _usage(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def _peak(process: int | None) -> float:
    """Return a process's peak in GB. Linux's ru_maxrss would start from the parent's."""
    if sys.platform != "linux":
        return _usage(resource.RUSAGE_SELF)
    _, found, rest = Path(f"/proc/{process}/status").read_text().partition("VmHWM:")
    return 1024 * int(rest.split()[0]) / 1e9 if found else math.nan
