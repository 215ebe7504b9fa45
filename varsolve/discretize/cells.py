"""Atoms under any Ψ in 1 to 3 dimensions: sparse cells, refined until the continuum optimum is bracketed.

With the exact share of each ball in each site, the discrete optimum is the risk of a real classifier: an upper bound.
Keeping only the shares of balls that cover a site whole makes every discrete attack a real one: a lower bound. The two
agree on a cell that one edge crosses, as it is split along that edge. Others are halved where they part the bounds.
"""

import logging
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varsolve import checks, geometry
from varsolve.atoms import Atoms
from varsolve.certificate import certify
from varsolve.discretize.balls import Balls
from varsolve.discretize.base import Model, Request
from varsolve.discretize.conflicts import close_pairs
from varsolve.discretize.forest import Forest
from varsolve.discretize.samples import on_samples
from varsolve.engines.cut import Cut
from varsolve.engines.maxflow import minimum_cut
from varsolve.errors import LimitError
from varsolve.geometry import Ball
from varsolve.kernels import Kernel
from varsolve.minimise import minimise
from varsolve.objective import Discrete
from varsolve.rows import SparseRows
from varsolve.sites import Tree

log = logging.getLogger(__name__)

_DEFAULT_ARCS = 600_000
_SMALLEST_SIDE = {1: 2.0**-44, 2: 2.0**-26, 3: 2.0**-18}  # below these, volumes are lost in rounding
_MAX_ROUNDS = 80


@dataclass(frozen=True, eq=False)
class _OnCells(Model):
    floor: float  # no classifier on the continuum does better
    ceiling: float  # the discrete optimum is no worse
    proved: bool

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        return max(min(risk, self.ceiling) - self.floor, 0.0), self.proved

    def reused(self, request: Request) -> None:
        return None


class Cells:
    """Cells around atoms, which can be halved: the user's uniform ones, or else coarse ones."""

    def __init__(self, atoms: Atoms, ball: Ball, kernel: Kernel, request: Request) -> None:
        if (d := atoms.points.shape[1]) > 3:
            raise LimitError(
                f"psi {request.objective.psi.name!r} needs a mesh, so at most 3 dimensions, not {d}; "
                "'adversarial' and 'ess-sup' work in any"
            )
        self.atoms, self.request = Atoms(atoms.points, atoms.mass / checks.total(atoms.mass)), request
        step = ball.eps / (request.cells_per_eps or (1 if kernel.density is None else {1: 16, 2: 4, 3: 2}[d]))
        if request.mesh is not None:
            step = (np.ptp(atoms.points, axis=0).max() or 2 * ball.eps) / request.mesh
        self.forest = Forest(atoms.points, ball, kernel, step, request.limits)
        self.on_data = on_data(self.atoms, ball, kernel, request)

    def problems(self) -> tuple[Discrete, Discrete, np.ndarray]:
        """Return the problems with exact and with inner shares, and the cube of each site after the atoms."""
        return _problems(self.forest, self.atoms, self.on_data)

    def split(self, cube: np.ndarray, blame: np.ndarray, arcs: float) -> bool:
        """Halve the leaves whose sites bear most of the blame, within a budget of arcs. Return whether any were."""
        budget = min(arcs, self.request.default_arcs, self.request.limits.memory / 2000) / self.request.terms
        by_leaf = np.bincount(cube, blame[len(self.atoms.points) :], len(self.forest.side))
        if len(leaves := _worst(self.forest, by_leaf, budget)):
            self.forest.split(leaves)
        return len(leaves) > 0


def on_cells(atoms: Atoms, ball: Ball, kernel: Kernel, request: Request) -> Model:
    """Return the problem on the user's uniform cells, or on cells refined to a tenth of `tol` or to the arc budget."""
    if atoms.points.shape[1] > 3:
        return on_samples(Balls(atoms, ball, kernel, request))
    cells, objective = Cells(atoms, ball, kernel, request), request.objective
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        outer, inner, cube = cells.problems()
        task = request.task(inner)
        answer = minimum_cut(task)
        floor = certify(task.form, answer.plans, inner.n_sites).lower_bound
        ceiling = objective.risk(outer, answer.u)
        bracket = ceiling - objective.risk(inner, answer.u)
        log.info("refining: %s sites, mesh error %.1e", f"{outer.n_sites:,}", bracket)
        if request.uniform or bracket <= request.tol / 10 or not rounds_left:
            break
        if not cells.split(cube, _blame(outer, inner, answer.u, request), _DEFAULT_ARCS):
            break
    if objective.psi.curved:  # the first chords lie too far below Ψ for a close bound
        floor = minimise(task, Cut())[2].lower_bound
    return _OnCells(outer, floor, ceiling, proved=kernel.density is None)


def on_data(atoms: Atoms, ball: Ball, kernel: Kernel, request: Request) -> tuple[np.ndarray, ...]:
    """Return the rows, sites and weights of the part of the kernel that follows the data."""
    if not kernel.on_data:
        return np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0)
    i, j = close_pairs(atoms.points, atoms.points, ball, request.limits)
    mass = atoms.mass.sum(axis=0)[j]
    return i, j, kernel.on_data * mass / np.bincount(i, mass)[i]


def _cutters(forest: Forest, contested: np.ndarray) -> np.ndarray:
    """Return, for each cube, up to two meetings along whose balls it is split exactly, or −1.

    A contested leaf is split if one edge crosses it, or two of balls that are disjoint.
    """
    meetings = forest.meetings
    crossing = np.flatnonzero(~meetings["full"] & contested[meetings["cube"]])
    cube = meetings["cube"][crossing]
    cutters = np.full((len(forest.side), 2), -1)
    cutters[cube, 0] = crossing
    second = cutters[cube, 0] != crossing
    cutters[cube[second], 1] = crossing[second]
    edges = np.bincount(cube, minlength=len(cutters))
    two = np.flatnonzero(edges == 2)
    a, b = meetings["atom"][cutters[two]].T
    distance = geometry.length(forest.centres[a] - forest.centres[b], forest.ball.norm) / forest.radius
    cutters[two[geometry.within(distance, 2, forest.slack[a] + forest.slack[b], closed=False)]] = -1
    cutters[edges > 2] = -1
    return cutters


def _problems(forest: Forest, atoms: Atoms, followed: tuple[np.ndarray, ...]) -> tuple[Discrete, Discrete, np.ndarray]:
    """Return the problems with exact and with inner shares, and the cube of each site after the atoms."""
    meetings, (n, d) = forest.meetings, atoms.points.shape
    atom, cube = meetings["atom"], meetings["cube"]
    contested = np.all([np.bincount(cube, w[atom] > 0, len(forest.side)) for w in atoms.mass], axis=0)
    cutters = _cutters(forest, contested)
    exists = np.c_[forest.child < 0, cutters >= 0]
    site = np.where(exists, n + np.cumsum(exists).reshape(-1, 3) - 1, -1)
    cut_out = np.where(cutters >= 0, meetings["volume"][cutters], 0)
    sliver = np.where((cutters >= 0).sum(axis=1) == 1, 1e-200, 0)  # one edge always leaves a rest, however it rounds
    volume = np.c_[np.maximum((forest.side / forest.radius) ** d - cut_out.sum(axis=1), sliver), cut_out]

    # A ball that covers a leaf reaches all its parts; one that crosses it reaches its own part, or the unsplit leaf.
    own_part = cutters[cube] == np.arange(len(meetings))[:, None]
    unresolved = ~meetings["full"] & ~own_part.any(axis=1)
    k, part = np.nonzero(np.c_[unresolved, own_part] | (exists[cube] & meetings["full"][:, None]))
    size = np.where(unresolved[k], meetings["volume"][k], volume[cube[k], part]) * (1 - forest.kernel.on_data)
    if forest.kernel.density is not None:
        size *= _normalisers(atom[k], size * meetings["mean"][k], contested[cube[k]], 1 - forest.kernel.on_data)
    exact = size * meetings["mean"][k]
    least = np.where(contested[cube[k]], size * meetings["least"][k] * ~unresolved[k], exact)

    cutter = np.where(cutters >= 0, atom[cutters], -1)
    layout = forest.origin, forest.step, forest.ball.eps, forest.ball.norm, forest.corner, forest.side, forest.child
    sites, n_sites = Tree(atoms.points, *layout, cutter, site), n + int(exists.sum())
    entries = np.r_[atom[k], followed[0]], np.r_[site[cube[k], part], followed[1]]

    def problem(shares: np.ndarray) -> Discrete:
        K = sparse.csr_array((np.r_[shares, followed[2]], entries), (n, n_sites))
        K.eliminate_zeros()
        return Discrete(SparseRows.by_class(K, np.arange(n), atoms.mass), n_sites, sites)

    return problem(exact), problem(least), np.nonzero(exists)[0]


def _normalisers(row: np.ndarray, share: np.ndarray, contested: np.ndarray, total: float) -> np.ndarray:
    """Return factors that make each row's shares sum to `total`.

    Uncontested cells are never refined, so the quadrature's error is theirs, and they take it up where they can.
    """
    inside, outside = (np.bincount(row, share * mask)[row] for mask in (contested, ~contested))
    absorbed = (outside > 0) & (inside < total)
    factor = np.where(contested, 1, (total - inside) / np.maximum(outside, 1e-300))
    return np.where(absorbed, factor, total / np.maximum(inside + outside, 1e-300))


def _blame(outer: Discrete, inner: Discrete, labels: np.ndarray, request: Request) -> np.ndarray:
    """Share out among the sites what `labels` loses when the inner shares give way to the exact ones."""
    objective, blame = request.objective, np.zeros(outer.n_sites)
    for exact, least in zip(outer.rows, inner.rows, strict=True):
        missing, wrong = exact.stored().matrix - least.stored().matrix, exact.wrong(labels)
        rise = exact.mass * (objective.losses(exact, labels) - objective.losses(least, labels))
        blame += wrong * ((rise / np.maximum(missing @ wrong, 1e-300)) @ missing)
    return blame


def _worst(forest: Forest, blame: np.ndarray, budget: float) -> np.ndarray:
    """Return the leaves that bear most of the blame, as far as halving them stays within the budget of arcs."""
    d = forest.corner.shape[1]
    blame = blame * (forest.side > _SMALLEST_SIDE[d])
    growth = (2**d - 1) * np.bincount(forest.meetings["cube"], minlength=len(blame))
    leaves = np.flatnonzero(blame > 0)
    leaves = leaves[np.argsort(-blame[leaves] / growth[leaves], kind="stable")]
    room = budget - len(forest.meetings)
    needed = np.cumsum(blame[leaves]) - blame[leaves] < 0.98 * blame.sum()
    return leaves[needed & (np.cumsum(growth[leaves]) <= room)] if room > budget / 5 else leaves[:0]
