"""Densities, with or without atoms, on a uniform mesh. A cell's mass perturbs from the cell's centre."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varsolve import checks, geometry, surrogate
from varsolve.atoms import Atoms
from varsolve.certificate import certify
from varsolve.discretize.base import Model, Request
from varsolve.discretize.masses import bayes_risk, blur, refuse_if_large, sample
from varsolve.engines.cut import Cut
from varsolve.geometry import Ball
from varsolve.kernels import Kernel, Uniform
from varsolve.limits import rounded_down
from varsolve.losses import log_odds
from varsolve.neighbours import close_pairs
from varsolve.objective import Discrete
from varsolve.problem import Densities
from varsolve.psi import Adversarial
from varsolve.rows import Rows, SparseRows, reach, reweighted
from varsolve.sites import Grid, Sites
from varsolve.stencil import StencilRows


@dataclass(frozen=True, eq=False)
class _Mesh:
    """Masses of total 1 on a grid with room around them for the ball and a cell more."""

    grid: Grid
    mass: np.ndarray
    atoms: Atoms
    kernel: Kernel
    request: Request
    slack: float  # the relative rounding in the ratio of ε to the step

    def discrete(self, ball: Ball) -> Discrete:
        """Return the discrete problem for this ball."""
        grid, cells = self.grid, self.mass[0].size
        n_sites = cells + len(grid.atoms)
        radius = np.floor(ball.eps * (1 + self.slack) / grid.step + 0.5).astype(int)
        offsets = geometry.lattice_points([np.arange(-r, r + 1) for r in radius])
        stencil = self._shares(offsets - 0.5, ball).reshape(2 * radius + 1)
        rows: tuple[Rows, ...] = StencilRows.by_class(stencil, self.mass, n_sites)
        if len(self.atoms.points):
            rows += self._atom_rows(ball, radius + 1, n_sites)
        problem = Discrete(rows, n_sites, grid)
        return self._following_data(problem, ball) if self.kernel.on_data and ball.eps else problem

    def _shares(self, corner: np.ndarray, ball: Ball) -> np.ndarray:
        """Return the share of a ball in cells whose lower corners lie `corner` steps from its centre."""
        if ball.eps < 1e-12 * self.grid.step.min():
            return ((corner <= 0) & (corner > -1)).all(axis=1).astype(float)
        lo, hi = corner * self.grid.step / ball.eps, (corner + 1) * self.grid.step / ball.eps
        closed = self.request.seen(ball).closed
        met = geometry.within(geometry.box_distances(lo, hi, ball.norm)[0], 1, self.slack, closed)
        share = np.zeros(len(corner))
        share[met] = self.kernel.mass_in_boxes(lo[met], hi[met], ball.norm)
        if self.kernel.fills_ball:
            share[met] = np.maximum(share[met], 1e-200)  # the support comes from geometry, not from rounded volumes
        return share / checks.number(share.sum(), "the kernel's mass on the ball")

    def _atom_rows(self, ball: Ball, radius: np.ndarray, n_sites: int) -> tuple[SparseRows, ...]:
        grid, points = self.grid, self.atoms.points
        home = grid.cell(points)
        site = grid.locate(points)
        if ball.eps == 0:
            K = sparse.csr_array((np.ones(len(site)), (np.arange(len(site)), site)), (len(site), n_sites))
            return SparseRows.by_class(K, site, self.atoms.mass)
        offsets = geometry.lattice_points([np.arange(-r, r + 1) for r in radius])
        self.request.limits.require(
            lambda share: f"use at most {rounded_down(share * len(points)):.0f} atoms, or a coarser mesh",
            arcs=len(points) * len(offsets) * max(self.request.arc_weight, 1),
        )
        shares, columns = [], []
        for point, cell in zip(points, np.transpose(np.unravel_index(home, grid.shape)), strict=True):
            share = self._shares(cell + offsets - (point - grid.corner) / grid.step, ball)
            shares.append(share[share > 0])
            columns.append(np.ravel_multi_index((cell + offsets[share > 0]).T, grid.shape))
        indptr = np.cumsum([0, *map(len, shares)])
        K = sparse.csr_array((np.concatenate(shares), np.concatenate(columns), indptr), (len(points), n_sites))
        return SparseRows.by_class(K, site, self.atoms.mass)

    def _following_data(self, problem: Discrete, ball: Ball) -> Discrete:
        """Return the problem with part of each kernel moved onto the data in the ball. This needs stored arcs."""
        limits, cells, share = self.request.limits, self.mass[0].size, self.kernel.on_data
        data = problem.mass.sum(axis=0)
        cell_share = self.grid.step.prod() / (
            geometry.ball_volume(self.grid.dimension, ball.norm) * ball.eps**self.grid.dimension
        )
        result = []
        for rows in problem.rows:
            stored = rows.stored()
            K, present = stored.matrix, np.flatnonzero(rows.mass)
            i, j = close_pairs(self.grid.points[rows.site[present]], self.grid.atoms, ball, limits)
            i, j, covered = present[i], cells + j, np.minimum(K.data / cell_share, 1)
            seen = reweighted(K, covered) @ data + np.bincount(i, data[j], len(rows.mass))
            scale = share / np.maximum(seen, 1e-300)
            K = reweighted(K, (1 - share) * K.data + covered * data[K.indices] * scale.repeat(np.diff(K.indptr)))
            if len(i):
                K = K + sparse.csr_array((scale[i] * data[j], (i, j)), K.shape)
            result.append(replace(stored, matrix=K))
        return replace(problem, rows=tuple(result))


@dataclass(frozen=True, eq=False)
class _OnGrid(Model):
    mesh: _Mesh
    ball: Ball
    lumping_error: float

    def reused(self, request: Request) -> Model | None:
        return replace(self, mesh=replace(self.mesh, request=request)) if request.objective.psi.concave else None

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        grid = self.mesh.grid
        if self.ball.eps and isinstance(self.mesh.request.objective.psi, Adversarial):
            # Any ball that meets an atom's cell may see the atom too, so the two share a label. That costs nothing.
            labels = np.r_[labels[: grid.shape.prod()], labels[grid.cell(grid.atoms)]]
        return labels, grid

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        """Estimate the error from balls that are smaller and larger by half the diagonal of a cell."""
        request, ball = self.mesh.request, self.ball
        if ball.eps == 0 or not self.problem.mass.any(axis=1).all():
            return self.lumping_error, False
        shift = blur(step := self.mesh.grid.step, ball)
        inner, outer = (self.mesh.discrete(replace(ball, eps=max(ball.eps + s, 0))) for s in (-shift, shift))
        change = max(abs(self._risk_on(problem, labels) - risk) for problem in (inner, outer))
        if not request.objective.psi.concave:
            change = max(change, self._across_cells(labels, shift / ball.eps))
        elif request.tol < risk and (change < request.tol or len(self.mesh.atoms.points)):
            # Where the classifier has no boundary, or gave up an atom, a smaller ball may favour quite another one.
            task = request.task(inner, tol=max(shift / ball.eps / 100, request.tol))
            plans = (Cut().levels if task.loss else Cut())(task).plans
            change = max(change, risk - task.bound(certify(task.form, plans, inner.n_sites)))
        most = bayes_risk(np.full((2, 1), 0.5), request)  # no optimum is above what a constant costs equal classes
        change += most * (2 * ball.eps / step[step > 2 * (ball.eps + shift)]).sum()  # across faces that no ball reached
        return min(change + self.lumping_error, max(risk, most - risk)), False

    def _risk_on(self, problem: Discrete, values: np.ndarray) -> float:
        """Return the risk for another ball of these labels, or of the best logit in the order of this one.

        The logit itself may be infinite where a larger ball brings the other class. Its ties go by who reaches more.
        """
        task = self.mesh.request.task(problem)
        if task.loss is None:
            return task.risk(values)
        rank = np.argsort(np.lexsort((log_odds(*reach(task.form, problem.n_sites)), values)))
        exposed = task.exposure(rank)
        return surrogate.risk(task.loss, surrogate.calibrated(rank, exposed), exposed)

    def _across_cells(self, labels: np.ndarray, shift: float) -> float:
        """Return how far the risk moves if a boundary comes nearer or farther by `shift`·ε.

        A jump of Ψ may fall anywhere in a cell, whose centre alone is looked at. A larger ball need not reveal that.
        """
        objective, d, norm = self.mesh.request.objective, self.mesh.grid.dimension, self.ball.norm
        steepest = shift * geometry.ball_volume(d - 1, norm) / geometry.ball_volume(d, norm)
        change = np.zeros(2)
        for rows in self.problem.rows:
            t = objective.shares(rows, labels)
            taper = (4 * t * (1 - t)) ** ((d - 1) / (d + 1) if norm == 2 else 0)  # a round ball's caps are narrower
            moved = objective.psi(np.clip(t + np.outer([-steepest, steepest], taper * (t > 0) * (t < 1)), 0, 1))
            change += abs(moved - objective.psi(t)) @ rows.mass
        return float(change.max())


def on_grid(densities: Densities, atoms: Atoms | None, ball: Ball, kernel: Kernel, request: Request) -> Model:
    """Return the problem whose sites are the cells that a ball can reach, then the atoms."""
    d, adversarial = len(densities.bounds), isinstance(request.objective.psi, Adversarial)
    kernel = Uniform() if adversarial else kernel
    atoms = atoms or Atoms(np.zeros((0, d)), np.zeros((2, 0)))
    stored = 4 * (kernel.on_data > 0 and ball.eps > 0) + bool(request.loss and request.objective.psi.curved)
    request = replace(request, arc_weight=request.arc_weight + stored)
    cells = sample(densities, ball, request, stored=kernel.on_data > 0)
    total, step, low = checks.total(cells.mass, atoms.mass), cells.step, densities.bounds[:, 0]

    position = (atoms.points - low) / step
    before = np.ceil(-position.min(axis=0, initial=0))
    after = np.maximum(np.floor(position.max(axis=0, initial=0)) + 1 - cells.mass.shape[1:], 0)
    refuse_if_large(densities, (before + cells.mass.shape[1:] + after) * step, step, ball, request)
    room = np.floor((ball.eps + blur(step, ball)) / step * (1 + 1e-6) + 1) if ball.eps else 0
    mass = np.pad(cells.mass / total, [(0, 0), *np.c_[before + room, after + room].astype(int)])
    grid = Grid(low - (before + room) * step, step, np.array(mass.shape[1:]), atoms.points)
    slack = min(
        4 * geometry.ROUNDING * (1 + (abs(densities.bounds).max(axis=1) / np.ptp(densities.bounds, axis=1)).max()), 1e-7
    )
    mesh = _Mesh(grid, mass, Atoms(atoms.points, atoms.mass / total), kernel, request, slack)
    return _OnGrid(mesh.discrete(ball), mesh, ball, max(cells.error, 0) / total)
