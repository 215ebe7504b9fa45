"""The adversarial optimum of point clouds, beside the published method, which is built on SciPy's max-flow.

Each contender is timed from the arrays to its result, as the best of a few runs. Without --data, images are made up.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import varsolve as vs
from benchmarks.baselines import published, squared_distances
from benchmarks.harness import OPTIONS, Run, Work, heading, measure, row, sized
from benchmarks.inputs import Plane

COLUMNS = "varsolve", "its first call", "baseline", "faster by", "less memory by", "risks differ by"
PATIENCE = 12  # a baseline is cut off at this many times our time, or after 2 s


@dataclass(frozen=True)
class Images:
    """The first images of two classes, with pixels in [0, 1], or smooth random ones if there is no folder."""

    name: str
    classes: tuple[int, int]
    folder: Path | None
    seed: int
    count: int
    loss = "logistic"

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        y = np.repeat([0, 1], self.count)
        if self.folder is None:
            rng = np.random.default_rng(self.seed)
            modes = rng.normal(size=(200, 784)) / np.arange(3, 203)[:, None]
            return (rng.normal(size=(len(y), 200)) + 0.3 * y[:, None]) @ modes, y
        raw = self.folder / self.name / "raw"
        pixels = np.memmap(raw / "train-images-idx3-ubyte", np.uint8, "r", 16).reshape(-1, 784)
        labels = np.fromfile(raw / "train-labels-idx1-ubyte", np.uint8, offset=8)
        return pixels[np.concatenate([np.flatnonzero(labels == c)[: self.count] for c in self.classes])] / 255, y

    def eps(self, share: float) -> float:
        """Return an ε at which about this share of the pairs conflict."""
        X = self.arrays()[0]
        return float(f"{np.quantile(squared_distances(X[: self.count : 2], X[self.count :: 2]), share) ** 0.5 / 2:.4g}")


def ours(X: np.ndarray, y: np.ndarray, eps: float, loss: str) -> float:
    solution = vs.solve(vs.Problem.from_points(X, y, eps=eps), psi="adversarial", loss=loss)
    return solution.risk if solution.gap <= 1e-9 else math.nan


def _job(contender: Callable[..., float], data: Images | Plane, eps: float) -> Work:
    arrays = data.arrays()
    return lambda: contender(*arrays, eps, data.loss)


def _ours(data: Images | Plane, eps: float) -> Run:
    return measure(_job, ours, data, eps, again=60)


def _compare(name: str, data: Images | Plane, eps: float) -> None:
    us = _ours(data, eps)
    them = measure(_job, published, data, eps, limit=max(PATIENCE * us.seconds, 2), again=1.5)
    row(name, us, f"{us.first:.2f} s", them, *us.against(them))


def images() -> None:
    """Two classes of images under the logistic loss, with few to nearly all pairs in conflict."""
    count = sized(5000, 400)
    measure(_job, ours, Plane("normals", 30_000, 0, "logistic"), 0.02)  # compiles the loops, once for all processes
    heading(f"{count:,} images a class, logistic loss", *COLUMNS)
    for name, classes in [("MNIST", (4, 9)), ("FashionMNIST", (0, 6))] if OPTIONS.data else [("synthetic", (0, 1))]:
        data = Images(name, classes, OPTIONS.data, OPTIONS.seed, count)
        for share in sized([0.0001, 0.001, 0.01, 0.1, 0.95], [0.01]):
            _compare(f"{name} {classes}, ε = {(eps := data.eps(share))}, {100 * share:g}% of pairs", data, eps)


def plane() -> None:
    """Points in the plane under the 0-1 loss."""
    count = sized(100_000, 4000)
    heading(f"{count:,} points in 2-D, 0-1 loss", *COLUMNS)
    for kind in "normals", "squares":
        data = Plane(kind, count, OPTIONS.seed)
        for neighbours in sized([1, 3, 10, 30, 100], [10]):
            _compare(f"{kind}, {neighbours} conflicts a point", data, data.eps(neighbours))


def growth() -> None:
    """Ten times the points, with the same number of conflicts each."""
    heading("points in 2-D, 10 conflicts each", "0-1 loss", "logistic loss")
    for count in sized([10**4, 10**5, 10**6], [1000]):
        planes = [Plane("normals", count, OPTIONS.seed, loss) for loss in ("zero-one", "logistic")]
        row(f"{count:,}", *(_ours(data, data.eps(10)) for data in planes))
