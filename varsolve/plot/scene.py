"""What a picture shows: the data of a solution, a window around it, and the classifier at any point."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from varsolve import geometry
from varsolve.losses import probability
from varsolve.plot import projection
from varsolve.sites import Grid, Voronoi
from varsolve.solution import Solution

GIVEN_UP = 0.995  # the least loss that is drawn as a whole one
_NEGLIGIBLE = 0.02  # of a class's peak density
_MOST_ATOMS = 4000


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
    def visible(self) -> np.ndarray:
        """Where a density is large enough to see."""
        return self.relative > _NEGLIGIBLE

    @property
    def given_up(self) -> np.ndarray:
        """Where a visible density is wholly lost."""
        return (self.loss >= GIVEN_UP) & self.visible


class Regions(NamedTuple):
    """The labels of some points, whether the risk leaves them free, and under a surrogate loss their η̂."""

    labels: np.ndarray
    free: np.ndarray
    eta: np.ndarray | None

    @classmethod
    def on(cls, solution: Solution, sites: np.ndarray) -> "Regions":
        """Return those of these sites."""
        eta = probability(solution.levels.logit[sites]) if solution.levels else None
        return cls(solution.labels[sites], solution.free[sites], eta)


class Scene:
    """A solution with coordinates, in the window from `low` to `high`.

    It has `cells` if it has densities, and `atoms` on the `sites` at `points`; `omitted` more are too many to draw.
    `outline` is the ε-ball in the plane of the picture. Beyond three dimensions, all these are projected.
    """

    def __init__(self, solution: Solution) -> None:
        self.solution, layout = solution, solution.layout
        self.eps, self.norm = solution.eps or 0.0, solution.norm or 2.0
        self.grid = layout if isinstance(layout, Grid) else None
        self.cells: Data | None = None
        n = 0 if self.grid is None else int(self.grid.shape.prod())
        if self.grid is not None:
            self.cells = Data(*(x[:, :n].reshape(2, *self.grid.shape) for x in (solution.mass, solution.lost)))
        atoms = n + np.flatnonzero(solution.mass[:, n:].any(axis=0))
        self.sites = atoms[_thinned(solution.mass[:, atoms])]
        self.omitted = len(atoms) - len(self.sites)
        self.points = layout.boxes(self.sites)[0] if self.grid is None else self.grid.atoms[self.sites - n]
        self.atoms = Data(solution.mass[:, self.sites], solution.lost[:, self.sites])
        self.outline = self.eps * projection.unit_sphere(self.norm)
        if layout.dimension > 3:
            weight = self.atoms.mass.sum(axis=0)
            centred = self.points - np.average(self.points, axis=0, weights=weight)
            axes = projection.principal_axes(centred * np.sqrt(weight)[:, None])
            self.points, self.outline = centred @ axes.T, self.eps * projection.shadow(axes, self.norm)
        self.radius = float(abs(self.outline).max())
        self.low, self.high, self.centre = self._window()

    @property
    def unit(self) -> np.ndarray:
        """How many of the user's units each coordinate's unit is."""
        origin = self.solution.origin
        return origin.scale if origin and origin.scale is not None and not self.projected else np.ones(len(self.low))

    @property
    def projected(self) -> bool:
        """Whether the picture's coordinates are principal axes."""
        return self.solution.layout.dimension > 3

    def raw(self, X: np.ndarray) -> np.ndarray:
        """Return points in the user's units, in which they are drawn."""
        return self.solution.origin.raw(X) if self.solution.origin and not self.projected else X

    def classify(self, X: np.ndarray) -> Regions:
        """Return the classifier at these points."""
        solution, layout = self.solution, self.solution.layout
        if solution.classifier is not None:
            return Regions((solution.classifier.scores(X) > 0).astype(np.int8), np.zeros(len(X), bool), None)
        if isinstance(layout, Grid):
            outside = ((layout.corner > X) | (layout.corner + layout.step * layout.shape < X)).any(axis=1)
            regions = Regions.on(solution, layout.cell(X))
            return regions._replace(free=regions.free | outside)
        regions = Regions.on(solution, layout.locate(X))
        free = np.zeros(len(X), bool) if isinstance(layout, Voronoi) else regions.free
        free[~free] = self._guarded.query(X[~free], p=self.norm, distance_upper_bound=self.eps)[0] >= self.eps
        return regions._replace(free=free)

    def attacked_eta(self, label: int) -> np.ndarray | None:
        """Return the mean η̂ where the attack takes each atom of a class. On the atom, η̂ only recalls its label."""
        if (eta := self.solution.eta) is None or self.solution.attack is None:
            return None
        plan = self.solution.attack.plan(label, self.sites)
        return plan @ eta / np.maximum(plan.sum(axis=1), 1e-300)

    @cached_property
    def _guarded(self) -> KDTree:
        """The atoms in whose balls the classifier matters: those that are not given up, or all under a surrogate."""
        solution = self.solution
        kept = solution.mass > (0 if solution.levels else solution.lost / (1 - 1e-9))
        return KDTree(solution.layout.boxes(np.flatnonzero(kept.any(axis=0)))[0], balanced_tree=False)

    @property
    def in_view(self) -> np.ndarray:
        """Whether each atom is in the window."""
        return np.all((self.low <= self.points) & (self.points <= self.high), axis=1)

    @property
    def ball_fits(self) -> bool:
        """Whether the window has room for an ε-ball."""
        return 2 * self.radius <= (self.high - self.low).min()

    def _window(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the corners of the window, and the centre of mass of the data in it."""
        points, mass = self.points, self.atoms.mass
        if self.grid is not None and self.cells is not None:
            density = self.cells.mass.sum(axis=0)
            centres = self.grid.corner + self.grid.step * (np.argwhere(density) + 0.5)
            points, weight = np.r_[points, centres], np.r_[mass.sum(axis=0), density[density > 0]]
            half_cell = self.grid.step / 2
        else:
            near = ~_outliers(points, mass, self.radius)
            points, weight, half_cell = points[near], mass[:, near].sum(axis=0), np.zeros(points.shape[1])
        low, high = points.min(axis=0) - half_cell, points.max(axis=0) + half_cell
        extent = (high - low).max()
        reach = self.radius if self.radius <= 20 * extent or not extent else extent / 2  # a huge ball would hide data
        half = (high - low) / 2 + reach
        half += half.max() * (0.1 if self.grid is None else 0.01) or 1.0
        half = np.maximum(half, 1e-10 * abs(points).max())
        half = np.maximum(half, half.max() * {1: 1.0, 2: np.array([0.8, 0.45]), 3: 1.0}[len(half)])
        return (low + high) / 2 - half, (low + high) / 2 + half, np.average(points, axis=0, weights=weight)


def _thinned(mass: np.ndarray) -> np.ndarray:
    """Return a seeded draw of the atoms, by mass, that is small enough to see and leaves out no rare class."""
    if mass.shape[1] <= _MOST_ATOMS:
        return np.arange(mass.shape[1])
    priority = mass / (1 - np.random.default_rng(0).random(mass.shape[1]))
    rare = np.argpartition(-priority, 20, axis=1)[:, :20]
    return np.union1d(np.argpartition(-priority.sum(axis=0), _MOST_ATOMS)[:_MOST_ATOMS], rare)


def _outliers(points: np.ndarray, mass: np.ndarray, eps: float) -> np.ndarray:
    """Return the few atoms so far away that a window around them would shrink the rest to a dot."""
    distance = geometry.length(points - np.median(points, axis=0), np.inf)
    typical = max(np.quantile(distance, 0.5, weights=w, method="inverted_cdf") for w in mass if w.any()) + eps
    far = distance > 20 * typical
    return far & (typical > 0) & (mass[:, far].sum() < 0.3)
