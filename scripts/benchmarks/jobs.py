"""The inputs of `features`, and each job on them as varsolve does it and as a baseline does."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import varsolve as vs
from benchmarks import baselines
from benchmarks.baselines import LEAST as LEAST
from benchmarks.harness import OPTIONS
from benchmarks.inputs import Plane, centres, mixture


def _rng() -> np.random.Generator:
    return np.random.default_rng(OPTIONS.seed + 100)


class Mesh(NamedTuple):
    """Two mixtures on [−1, 1]^d, with about `size` arcs."""

    rho: np.ndarray
    eps: float
    file: Path

    @classmethod
    def of(cls, size: int, folder: Path, d: int) -> "Mesh":
        rng, eps = _rng(), {1: 0.1, 2: 0.15, 3: 0.25}[d]
        x = centres(round((size / 2) ** (0.5 / d) / math.sqrt(eps)), d)
        rho = np.stack([mixture(x, rng), mixture(x, rng)])
        np.savez(folder / "mesh.npz", rho0=rho[0], rho1=rho[1], bounds=[[-1, 1]] * d)
        return cls(rho, eps, folder / "mesh.npz")

    def problem(self, **ball: Any) -> "vs.Problem":
        return vs.Problem.from_densities(*self.rho, [[-1, 1]] * (self.rho.ndim - 1), eps=self.eps, **ball)

    def points(self, **ball: Any) -> list[baselines.Points]:
        return baselines.mesh_points(self.rho, self.eps, **ball)


class Space(NamedTuple):
    """Sites on a ring, each of which perturbs to 30 others that are near it, or anywhere."""

    K: sparse.csr_array
    w: np.ndarray
    file = None

    @classmethod
    def of(cls, size: int, folder: Path, local: bool = True) -> "Space":
        rng, n = _rng(), size // 60
        steps = np.cumsum(rng.integers(1, 3 if local else n // 30 + 1, (n, 30)), axis=1)
        steps = np.c_[np.zeros(n, int), steps[:, 1:] * rng.choice([-1, 1], (n, 29))]
        sites, weights = (np.arange(n)[:, None] + steps) % n, rng.dirichlet(np.full(30, 2), n)
        K = sparse.csr_array((weights.ravel(), sites.ravel().astype(np.int32), 30 * np.arange(n + 1, dtype=np.int32)))
        wave = np.sin(np.arange(n) / 40) if local else rng.uniform(-1, 1, n)
        return cls(K, rng.exponential(size=(2, n)) * np.exp(np.outer([-1.5, 1.5], wave)))

    def problem(self) -> "vs.Problem":
        return vs.Problem.from_kernel(self.K, np.arange(self.K.shape[0]), *self.w)

    def points(self) -> list[baselines.Points]:
        return baselines.space_points(self.K, self.w)


class Cloud(NamedTuple):
    """Two normals, with about 10 conflicts a point."""

    X: np.ndarray
    y: np.ndarray
    eps: float
    file: Path

    @classmethod
    def of(cls, size: int, folder: Path, d: int = 2) -> "Cloud":
        plane = Plane("normals", size, OPTIONS.seed + 100)
        X, y = plane.arrays()
        X, eps = np.c_[X, _rng().normal(size=(size, d - 2))], plane.eps(10)
        if d > 2:
            eps = float(np.quantile(baselines.squared_distances(X[::2], X[1::2]), 20 / size)) ** 0.5 / 2
        np.savez(folder / "cloud.npz", X=X, y=y)
        return cls(X, y, eps, folder / "cloud.npz")

    def problem(self, **ball: Any) -> "vs.Problem":
        return vs.Problem.from_points(self.X, self.y, eps=self.eps, **ball)


def _split(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings of the ball, and the rest."""
    ball = {key: value for key, value in settings.items() if key in ("norm", "kernel")}
    return ball, {key: value for key, value in settings.items() if key not in ball}


def curved(t: np.ndarray) -> np.ndarray:
    """Return a smooth, concave Ψ."""
    return np.expm1(-8 * t) / math.expm1(-8)


def solve(data: Any, **settings: Any) -> float:
    ball, rest = _split(settings)
    return vs.solve(data.problem(**ball), **rest).risk


def sweep(data: Any, scales: Sequence[float] = (1,), **settings: Any) -> float:
    return (
        vs.sweep(data.problem(), eps=np.multiply(scales, data.eps), distances=False, **settings).column("risk").mean()
    )


def each_point(baseline: Callable[..., float], data: Any, scales: Any = (1,), p: Any = (0.05,), **rest: Any) -> float:
    """Return the mean risk of a sweep's points. Over p, the limit p → 0 is found too."""
    if len(p) > 1:
        baseline(data, psi="adversarial")
    return np.mean([baseline(data._replace(eps=k * data.eps), p=level, **rest) for k in scales for level in p])


def flags(command: str, data: Any, scales: Sequence[float] = (1,), **settings: Any) -> list[Any]:
    """Return the same job as arguments of the command, or none if it needs Python."""
    if data.file is None or "hypothesis" in settings or not isinstance(settings.get("psi", ""), str):
        return []
    settings = {"data": data.file, "eps": np.multiply(scales, data.eps)} | settings
    given = [f"--{key}={','.join(map(str, np.ravel(value)))}" for key, value in settings.items()]
    return [command, *given, *["--no-plot"] * (command != "score")]


def _blocks(data: Any, psi: Any = "cvar", p: float = 0.05, objective: str = "modified", **settings: Any) -> Any:
    """Return the normal form. A curved Ψ gets 16 chords, which leave an error of about 1e-4."""
    if isinstance(psi, str):
        terms = [(1, {"cvar": p, "linear": 1}.get(psi, 0))]
    else:
        t, value = (t := np.linspace(0, 1, 17) ** 2, psi(t)) if callable(psi) else np.transpose(psi)
        weights = -t[1:] * np.diff(np.diff(value) / np.diff(t), append=0)
        terms = [(c, level) for c, level in zip(weights, t[1:], strict=True) if c > 0]
    return baselines.normal_form(data.points(**_split(settings)[0]), terms, own=objective == "modified")


def _cut(library: str, data: Any, **settings: Any) -> float:
    return baselines.cut(_blocks(data, **settings), library)


def _recursive(data: Any, loss: str) -> float:
    return baselines.recursive_cuts(_blocks(data), loss)


def _programme(data: Any, **settings: Any) -> float:
    return baselines.programme(_blocks(data, **settings), settings.get("objective") == "max")


def _published(data: Cloud, loss: str = "zero-one", norm: float = 2, **_: Any) -> float:
    return baselines.published(data.X, data.y, data.eps, loss, norm)


def _uniform(data: Cloud) -> float:
    return baselines.uniform_mesh(data.X, data.y, data.eps, 0.05, across=32)


BASELINES = {library: functools.partial(_cut, library) for library in ("OR-tools", "SciPy")}
BASELINES |= {"recursive cuts": _recursive, "CVXPY": _programme, "published": _published, "uniform mesh": _uniform}
W, B = (0.8, 0.6), -0.75


def black_box(X: np.ndarray) -> np.ndarray:
    return X @ W + B + np.sin(3 * X[:, 0]) / 4 > 0


def score(data: Cloud, rule: Any = (W, B)) -> float:
    return vs.score(data.problem(), rule, psi="adversarial").excess


def plain_score(data: Cloud) -> float:
    return np.mean((2 * data.y - 1) * (data.X @ W + B) < data.eps) - _published(data)


def score_flags(data: Cloud) -> list[Any]:
    return flags("score", data, psi="adversarial", linear=[*W, B])


class Solved(NamedTuple):
    """An input, its solution, the folder in which that is saved with its `arrays`, and new points."""

    data: Any
    solution: Any
    folder: Path
    arrays: dict[str, np.ndarray]
    X: Any = None


def solved(make: Callable[..., Any], size: int, folder: Path) -> Solved:
    data = make(size, folder)
    solution = vs.solve(data.problem(), psi="adversarial" if isinstance(data, Cloud) else "cvar")
    return Solved(data, solution, folder, dict(np.load(solution.save(folder) / "solution.npz")))


def queries(make: Callable[..., Any], size: int, folder: Path) -> Solved:
    np.savez(folder / "new.npz", X=(X := _rng().uniform(-1, 1, (size, 2))))
    return solved(make, 10_000, folder)._replace(X=X)


def predict(job: Solved) -> None:
    job.solution.predict(job.X)


def look_up(job: Solved) -> None:
    labels = job.data.rho[1] > job.data.rho[0]
    labels[tuple(((job.X + 1) * (len(labels) / 2)).astype(int).clip(0, len(labels) - 1).T)]


def nearest(job: Solved, X: Any = None) -> Any:
    from scipy.spatial import KDTree

    labels = job.data.y[KDTree(job.data.X).query(job.X if X is None else X)[1]]
    return None if X is None else labels


def predict_flags(job: Solved) -> list[Any]:
    return ["predict", job.folder, "--data", job.folder / "new.npz", "--out", "labels.csv"]


def plot(job: Solved) -> None:
    from varsolve.plot import save_picture

    save_picture(job.solution, job.folder / "picture.png")


def plain_plot(job: Solved) -> None:
    path, data = job.folder / "plain.png", job.data
    if isinstance(data, Mesh):
        baselines.picture(path, 1.0 * (data.rho[1] > data.rho[0]), data.rho)
    else:
        baselines.picture(path, nearest(job, 4.5 * centres(400, 2) + 0.5), points=(data.X, data.y))


def save(job: Solved) -> None:
    job.solution.save(job.folder)


def numpy_save(job: Solved) -> None:
    np.savez(job.folder / "plain.npz", **job.arrays)


def load(job: Solved) -> float:
    return vs.load_solution(job.folder).labels.mean()


def numpy_load(job: Solved) -> float:
    return dict(np.load(job.folder / "solution.npz"))["labels"].mean()


def table(size: int, folder: Path) -> Path:
    from benchmarks.tables import write

    write(folder / "table.csv", size, 5, {})
    return folder / "table.csv"


def read(path: Path) -> float:
    from varsolve.tables.reading import read_table

    return len(read_table(path).rows)


def pandas_read(path: Path) -> float:
    import pandas as pd

    return len(pd.read_csv(path))


def from_csv(path: Path) -> float:
    return len(vs.Problem.from_csv(path, eps=1).atoms.points)


def pandas_atoms(path: Path) -> float:
    """Return the number of distinct rows without gaps, after counting each."""
    import pandas as pd

    return len(pd.read_csv(path).value_counts(sort=False))


def images(size: int, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    return _rng().random((size, 1, 28, 28), np.float32), _rng().integers(10, size=size)


@functools.cache
def _network() -> Any:
    import torch

    from varsolve.training.networks import build

    torch.manual_seed(OPTIONS.seed)
    return build("cnn", (1, 28, 28), 10)


def step(batch: tuple[np.ndarray, ...], cvar: str = "exact") -> None:
    import torch

    from varsolve.training import prl_loss

    prl_loss(_network(), *map(torch.from_numpy, batch), eps=0.3, p=0.1, cvar=cvar).backward()


def evaluate(batch: tuple[np.ndarray, ...]) -> float:
    from varsolve.training import evaluate

    return evaluate(_network(), *batch, eps=0.3).clean


def plain_evaluate(batch: tuple[np.ndarray, ...]) -> float:
    """Return Clean, after 20 steps of PGD and 100 draws."""
    import torch

    model, (x, y) = _network().eval(), map(torch.from_numpy, batch)
    point = x.clone()
    for _ in range(20):
        (slope,) = torch.autograd.grad(torch.nn.functional.cross_entropy(model(point.requires_grad_()), y), point)
        point = (point.detach() + 0.3 / 8 * slope.sign()).clamp(x - 0.3, x + 0.3).clamp(0, 1)
    with torch.no_grad():
        draws = ((x + torch.empty_like(x).uniform_(-0.3, 0.3)).clamp(0, 1) for _ in range(100))
        right = [model(inputs).argmax(1) == y for inputs in (x, point, *draws)]
    return 100 * right[0].double().mean().item()
