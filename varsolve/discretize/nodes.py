"""Quadrature of balls, for scoring a given function on atoms.

The solver's sites are cut to fit the optimum, and may be as large as a ball. An arbitrary set needs even ones.
"""

import numpy as np
from scipy import sparse

from varsolve import checks, geometry
from varsolve.atoms import Atoms
from varsolve.discretize import Request, discretize
from varsolve.errors import InputError, LimitError
from varsolve.geometry import Ball
from varsolve.kernels import Kernel, Uniform
from varsolve.neighbours import close_pairs
from varsolve.objective import Discrete
from varsolve.problem import Problem
from varsolve.psi import Adversarial
from varsolve.rows import SparseRows
from varsolve.sites import Grid, Numbered

# Steps that no fraction comes close to: the inverse golden ratio, and the inverse plastic number with its square.
_STEPS = {1: [], 2: [0.6180339887498949], 3: [0.7548776662466927, 0.5698402909980532]}
_TOTAL, _FEWEST, _MOST = 2**21, 2**10, 2**18  # default nodes in all, and in the cube around one ball
SEEN = 1e-200  # the weight of a point that belongs to the support, but has no volume


def ball_nodes(d: int, norm: float, kernel: Kernel, count: int, rim: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes (m, d) in the unit ball and their probabilities, from `count` points spread over its cube.

    From 4 dimensions on they are the kernel's draws.
    The nodes are symmetric about the centre and avoid it. No two inner ones share a coordinate, so stripes do not
    alias. More nodes of no weight to speak of lie at the radius `rim`, for a Ψ that sees any overlap at all.
    """
    if d not in _STEPS:
        return kernel.draws(count, d, norm)
    count += count % 2
    z = 2 * (((np.arange(count) - (count - 1) / 2)[:, None] * [1 / count, *_STEPS[d]] + 0.5) % 1) - 1
    z = z[geometry.length(z, norm) < 1]
    radius = geometry.length(z, norm)
    corners = geometry.lattice_points([np.arange(-1.0, 2)] * d)  # of the ℓ1 and ℓ∞ balls, where they reach farthest
    outer = np.r_[z[radius >= 0.97 * radius.max(initial=0)], corners[corners.any(axis=1)]]
    edge = np.unique(outer / geometry.length(outer, norm)[:, None], axis=0) * rim
    nodes = np.r_[z, edge]
    weight = kernel.sample(nodes, nodes, norm)[0]
    weight /= checks.number(weight[: len(z)].sum(), "the kernel's mass on the ball")
    weight[len(z) :] = SEEN * (weight[len(z) :] > 0)
    return nodes, weight


def rim(ball: Ball, X: np.ndarray) -> float:
    """Return the share of ε up to which a move from any point of X stays in its ball, however it rounds."""
    return 1 if ball.closed else 1 - min(1e-9 + 4 * geometry.ROUNDING * abs(X).max() / ball.eps, 1e-3)


def on_nodes(atoms: Atoms, ball: Ball, kernel: Kernel, request: Request) -> tuple[Discrete, np.ndarray]:
    """Return the problem whose sites are the atoms and then the nodes of each ball, and the points of those sites."""
    if request.mesh is not None:
        raise InputError("mesh has no effect on a function at atoms; cells_per_eps sets the nodes in each ball")
    X, (n, d), mass = atoms.points, atoms.points.shape, checks.normalised(atoms.mass)
    if d not in _STEPS:
        raise LimitError(f"the quadrature of a ball works in at most 3 dimensions, not {d}")
    count = float(np.clip(_TOTAL // n, _FEWEST, _MOST))
    if request.cells_per_eps is not None:
        count = max(min(2 * request.cells_per_eps, 1e9) ** min(d, 3), 16)
    request.limits.require("use fewer points or a smaller cells_per_eps", arcs=n * count)
    adversarial = isinstance(request.objective.psi, Adversarial)
    kernel = Uniform() if adversarial else kernel
    z, weight = ball_nodes(d, ball.norm, kernel, int(count), rim(request.seen(ball), X))
    z, weight = z[weight > 0], weight[weight > 0]

    among_atoms = sparse.csr_array((n, n))
    if kernel.on_data or adversarial:
        i, j = close_pairs(X, X, ball, request.limits)
        near = mass.sum(axis=0)[j]
        among_atoms = sparse.csr_array((max(kernel.on_data, SEEN) * near / np.bincount(i, near)[i], (i, j)), (n, n))
    among_nodes = sparse.kron(sparse.eye_array(n), (1 - kernel.on_data) * weight[None], "csr")
    K = sparse.csr_array(sparse.hstack([among_atoms, among_nodes], "csr"))
    points = np.r_[X, (X[:, None] + ball.eps * z).reshape(-1, d)]
    return Discrete(SparseRows.by_class(K, np.arange(n), mass), len(points), Numbered(len(points))), points


def needs_nodes(problem: Problem) -> bool:
    """Whether the problem is one of atoms with balls, whose own sites cannot resolve a function."""
    return problem.densities is None and problem.ball is not None and problem.ball.eps > 0


def sampled(problem: Problem, request: Request) -> tuple[Discrete, np.ndarray]:
    """Return a discrete problem that can resolve any function, and the points at which to evaluate it."""
    if needs_nodes(problem):
        assert problem.atoms is not None and problem.ball is not None
        return on_nodes(problem.atoms, problem.ball, problem.kernel, request)
    discrete = discretize(problem, request).problem
    sites, points = discrete.sites, discrete.sites.points
    if isinstance(sites, Grid) and len(sites.atoms):  # an atom at a cell's centre must not speak for the cell
        points = points + np.outer(sites.locate(points) != np.arange(len(points)), sites.step / 1000)
    return discrete, points
