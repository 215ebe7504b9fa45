"""Time the adversarial optimum of point clouds beside the published method, which is built on SciPy's max-flow.

    python scripts/benchmarks/clouds.py [images] [plane] [growth] [--data FOLDER] [--seed S]

Prints Markdown tables. The folder, by default $VARSOLVE_DATA, holds MNIST/raw and FashionMNIST/raw; without one the
images are synthetic. Each contender has its own process, and is timed from the arrays to its result: the best of up to
three runs, after a first one that loads what it needs. The memory is the peak of the process. Needs Linux or macOS.
"""

import argparse
import math
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from scipy.spatial import KDTree

PER_CLASS = 5000


@dataclass(frozen=True)
class Images:
    """The first images of two classes, with pixels in [0, 1], or smooth random ones if there is no folder."""

    name: str
    classes: tuple[int, int]
    folder: Path | None
    seed: int
    loss = "logistic"

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        y = np.repeat([0, 1], PER_CLASS)
        if self.folder is None:
            rng = np.random.default_rng(self.seed)
            modes = rng.normal(size=(200, 784)) / np.arange(3, 203)[:, None]
            return (rng.normal(size=(len(y), 200)) + 0.3 * y[:, None]) @ modes, y
        raw = self.folder / self.name / "raw"
        pixels = np.memmap(raw / "train-images-idx3-ubyte", np.uint8, "r", 16).reshape(-1, 784)
        labels = np.fromfile(raw / "train-labels-idx1-ubyte", np.uint8, offset=8)
        return pixels[np.concatenate([np.flatnonzero(labels == c)[:PER_CLASS] for c in self.classes])] / 255, y

    def eps(self, share: float) -> float:
        """Return an ε at which about this share of the pairs conflict."""
        X = self.arrays()[0]
        return float(f"{np.quantile(squared_distances(X[:PER_CLASS:2], X[PER_CLASS::2]), share) ** 0.5 / 2:.4g}")


@dataclass(frozen=True)
class Plane:
    """Points from two unit normals whose means are 1.5 apart, or from two half-overlapping squares."""

    kind: str
    count: int
    seed: int
    loss: str = "zero-one"

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        rng, y = np.random.default_rng(self.seed), np.arange(self.count) % 2
        if self.kind == "normals":
            return rng.normal(size=(self.count, 2)) + np.outer(y, [1.2, 0.9]), y
        return rng.random((self.count, 2)) + np.outer(y, [0.3, 0.3]), y

    def eps(self, neighbours: float) -> float:
        """Return the ε at which a point has this many conflicts on average."""
        overlap = math.exp(-(1.5**2) / 4) / (4 * math.pi) if self.kind == "normals" else 0.49  # ∫ρ0·ρ1
        return math.sqrt(neighbours / (self.count / 2 * overlap * math.pi)) / 2


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    squares = (-2 * A) @ B.T
    squares += np.vecdot(A, A)[:, None]
    squares += np.vecdot(B, B)
    return squares


def network(conflicts: sparse.csr_array, supply: int, demand: int) -> sparse.csr_array:
    """Return the arcs of the rows, the columns, the source and the sink, in that order."""
    (n0, n1), m = conflicts.shape, conflicts.nnz
    heads = np.concatenate([conflicts.indices + n0, np.full(n1, n0 + n1 + 1), np.arange(n0)], dtype=np.int32)
    starts = np.concatenate([conflicts.indptr, m + np.arange(1, n1 + 1), [len(heads)] * 2], dtype=np.int32)
    capacity = np.repeat(np.array([supply + 1, demand, supply], np.int32), [m, n1, n0])
    return sparse.csr_array((capacity, heads, starts), (n0 + n1 + 2,) * 2)


def recursive_log_loss(conflicts: sparse.csr_array) -> float:
    """Return the total loss by the recursion of Bhagoji, Cullina, Sehwag and Mittal, for points that all conflict."""
    n0, n1 = conflicts.shape
    if min(n0, n1) > 1 and conflicts.nnz < n0 * n1:
        graph = network(conflicts, n1, n0)
        result = maximum_flow(graph, n0 + n1, n0 + n1 + 1)
        if result.flow_value < n0 * n1:
            side = np.zeros(n0 + n1 + 2, bool)
            side[breadth_first_order(graph - result.flow, n0 + n1, return_predecessors=False)] = True
            del graph, result
            return sum(recursive_log_loss(conflicts[part[:n0]][:, part[n0:-2]]) for part in (side, ~side))
    return sum(n * math.log((n0 + n1) / n) for n in (n0, n1) if n)


def published(X: np.ndarray, y: np.ndarray, eps: float, loss: str) -> float:
    A, B = X[y == 0], X[y == 1]
    if loss == "zero-one":
        near = KDTree(A).sparse_distance_matrix(KDTree(B), 2 * eps, output_type="ndarray")
        conflicts = sparse.csr_array((np.ones(len(near), bool), (near["i"], near["j"])), (len(A), len(B)))
        return maximum_flow(network(conflicts, 1, 1), len(X), len(X) + 1).flow_value / len(X)
    near = squared_distances(A, B) < 4 * eps**2
    near = near[near.any(axis=1)][:, near.any(axis=0)]
    columns = np.broadcast_to(np.arange(near.shape[1], dtype=np.int32), near.shape)[near]
    starts = np.r_[0, near.sum(axis=1).cumsum()].astype(np.int32)
    return recursive_log_loss(sparse.csr_array((np.ones(len(columns), bool), columns, starts), near.shape)) / len(X)


def ours(X: np.ndarray, y: np.ndarray, eps: float, loss: str) -> float:
    import varsolve as vs

    solution = vs.solve(vs.Problem.from_points(X, y, eps=eps), psi="adversarial", loss=loss)
    return solution.risk if solution.gap <= 1e-9 else math.nan


@dataclass(frozen=True)
class Run:
    seconds: float
    first: float
    gigabytes: float
    value: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.gigabytes:.2f} GB"


def _child(contender: Callable[..., float], data: Images | Plane, eps: float) -> Run:
    arrays, times = data.arrays(), []
    while len(times) < 2 or (len(times) < 4 and sum(times) < 3):
        started = time.perf_counter()
        value = contender(*arrays, eps, data.loss)
        times.append(time.perf_counter() - started)
    return Run(min(times), times[0], _peak() / 1e9, value)


def _peak() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss starts from the parent's.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def measure(contender: Callable[..., float], data: Images | Plane, eps: float) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_child, contender, data, eps).result()


def heading(*names: str) -> None:
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def compare(name: str, data: Images | Plane, eps: float) -> None:
    us, them = measure(ours, data, eps), measure(published, data, eps)
    ratios = f"{them.seconds / us.seconds:.1f}× | {them.gigabytes / us.gigabytes:.1f}×"
    print(f"| {name} | {us} | {us.first:.2f} s | {them} | {ratios} | {abs(us.value - them.value):.0e} |", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["images", "plane", "growth"])
    parser.add_argument("--data", type=Path, default=os.environ.get("VARSOLVE_DATA"))
    parser.add_argument("--seed", type=int, default=41)
    args = parser.parse_args(arguments)
    columns = "varsolve", "its first call", "baseline", "faster by", "less memory by", "risks differ by"
    measure(ours, Plane("normals", 30_000, 0, "logistic"), 0.02)  # compiles the loops, once for all processes
    if "images" in args.parts:
        heading("5,000 images a class, logistic loss", *columns)
        sets = [("MNIST", (4, 9)), ("FashionMNIST", (0, 6))] if args.data else [("synthetic", (0, 1))]
        for name, classes in sets:
            data = Images(name, classes, args.data, args.seed)
            for share in 0.0001, 0.001, 0.01, 0.1, 0.95:
                compare(f"{name} {classes}, ε = {(eps := data.eps(share))}, {100 * share:g}% of pairs", data, eps)
    if "plane" in args.parts:
        heading("100,000 points in 2-D, 0-1 loss", *columns)
        for kind in "normals", "squares":
            plane = Plane(kind, 100_000, args.seed)
            for neighbours in 1, 3, 10, 30, 100:
                compare(f"{kind}, {neighbours} conflicts a point", plane, plane.eps(neighbours))
    if "growth" in args.parts:
        heading("points in 2-D, 10 conflicts each", "0-1 loss", "logistic loss")
        for count in 10**4, 10**5, 10**6:
            planes = [Plane("normals", count, args.seed, loss) for loss in ("zero-one", "logistic")]
            print(f"| {count:,} | " + " | ".join(f"{measure(ours, p, p.eps(10))}" for p in planes) + " |", flush=True)


if __name__ == "__main__":
    main()
