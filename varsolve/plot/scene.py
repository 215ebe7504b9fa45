"""What a picture shows: the data of a solution, a window around it, and the classifier at any point."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from varsolve import geometry
from varsolve.sites import Grid, Tree, Voronoi
from varsolve.solution import Solution

GIVEN_UP = 0.995  # the least loss that is drawn as a whole one
_NEGLIGIBLE = 0.02  # of a class's peak density


@dataclass(frozen=True, eq=False)
class Data:
    """The mass of each class and the lost part of it, on atoms or cells; shape (2, …)."""

    mass: np.ndarray
    lost: np.ndarray

    @property
    def loss(self) -> np.ndarray:
        """lost / mass, and 0 where there is no mass."""
        return np.divide(self.lost, self.mass, out=np.zeros(self.mass.shape), where=self.mass > 0)

    @property
    def relative(self) -> np.ndarray:
        """The mass as a share of its class's peak."""
        peak = self.mass.max(axis=tuple(range(1, self.mass.ndim)), keepdims=True, initial=0)
        return self.mass / np.where(peak > 0, peak, 1)

    @property
    def given_up(self) -> np.ndarray:
        """Where a density that is large enough to see is wholly lost."""
        return (self.loss >= GIVEN_UP) & (self.relative > _NEGLIGIBLE)


class Scene:
    """A solution with coordinates: `atoms` at `points`, `cells` if it has densities, and the window `low` to `high`."""

    def __init__(self, solution: Solution) -> None:
        self.solution, layout = solution, solution.layout
        self.eps, self.norm = solution.eps or 0.0, solution.norm or 2.0
        self.grid = layout if isinstance(layout, Grid) else None
        self.cells: Data | None = None
        mass, lost = solution.mass, solution.lost
        if self.grid is not None:
            self.points, self.atoms, self.cells = _split(solution, self.grid)
        else:
            sites = np.flatnonzero(mass.any(axis=0))
            self.points = (layout.atoms if isinstance(layout, Tree | Voronoi) else layout.points)[sites]
            self.atoms = Data(mass[:, sites], lost[:, sites])
        if layout.dimension > 3:
            self.points = _principal(self.points, self.atoms.mass.sum(axis=0))
        self.low, self.high, self.centre = self._window()

    def classify(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the label of each point, and whether the risk leaves it free."""
        if (classifier := self.solution.classifier) is not None:
            return (classifier.scores(X) > 0).astype(np.int8), np.zeros(len(X), bool)
        layout = self.solution.layout
        site = layout.cell(X) if isinstance(layout, Grid) else layout.locate(X)
        free = self.solution.free[site]
        if isinstance(layout, Grid):
            free = free | ((layout.corner > X) | (layout.corner + layout.step * layout.shape < X)).any(axis=1)
        elif isinstance(layout, Voronoi):
            free = geometry.length(X - layout.atoms[site], self.norm) >= self.eps
        else:
            kept = self.points[(self.atoms.lost < self.atoms.mass * (1 - 1e-9)).any(axis=0)]
            free[~free] = KDTree(kept).query(X[~free], p=self.norm)[0] >= self.eps
        return self.solution.labels[site], free

    @property
    def in_view(self) -> np.ndarray:
        """Whether each atom is in the window."""
        return np.all((self.low <= self.points) & (self.points <= self.high), axis=1)

    @property
    def ball_fits(self) -> bool:
        """Whether the window has room for an ε-ball."""
        return 2 * self.eps <= (self.high - self.low).min()

    def _window(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the corners of the window, and the centre of mass of the data in it."""
        points, mass = self.points, self.atoms.mass
        if self.grid is not None and self.cells is not None:
            density = self.cells.mass.sum(axis=0)
            centres = self.grid.corner + self.grid.step * (np.argwhere(density) + 0.5)
            points, weight = np.r_[points, centres], np.r_[mass.sum(axis=0), density[density > 0]]
            half_cell = self.grid.step / 2
        else:
            near = ~_outliers(points, mass, self.eps)
            points, weight, half_cell = points[near], mass[:, near].sum(axis=0), np.zeros(points.shape[1])
        low, high = points.min(axis=0) - half_cell, points.max(axis=0) + half_cell
        extent = (high - low).max()
        reach = self.eps if self.eps <= 20 * extent or not extent else extent / 2  # a huge ball would hide the data
        half = (high - low) / 2 + reach
        half += half.max() * (0.1 if self.grid is None else 0.01) or 1.0
        half = np.maximum(half, 1e-10 * abs(points).max())
        half = np.maximum(half, half.max() * {1: 1.0, 2: np.array([0.8, 0.45]), 3: 1.0}[len(half)])
        return (low + high) / 2 - half, (low + high) / 2 + half, np.average(points, axis=0, weights=weight)


def _split(solution: Solution, grid: Grid) -> tuple[np.ndarray, Data, Data]:
    """Return the atoms' positions, the atoms and the cells of a solution on a grid."""
    n = int(grid.shape.prod())
    mass, lost = (values[:, :n].reshape(2, *grid.shape) for values in (solution.mass, solution.lost))
    return grid.atoms, Data(solution.mass[:, n:], solution.lost[:, n:]), Data(mass, lost)


def _outliers(points: np.ndarray, mass: np.ndarray, eps: float) -> np.ndarray:
    """Return the few atoms so far away that a window around them would shrink the rest to a dot."""
    distance = geometry.length(points - np.median(points, axis=0), np.inf)
    typical = max(np.quantile(distance, 0.5, weights=w, method="inverted_cdf") for w in mass if w.any()) + eps
    far = distance > 20 * typical
    return far & (typical > 0) & (mass[:, far].sum() < 0.3)


def _principal(points: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the coordinates of the points along their two principal axes."""
    centred = points - np.average(points, axis=0, weights=weight)
    axes = np.linalg.svd(centred * np.sqrt(weight)[:, None], full_matrices=False)[2][:2]
    return np.pad(centred @ axes.T, [(0, 0), (0, 2 - len(axes))])
