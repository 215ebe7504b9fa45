"""Densities, with or without atoms, on a uniform mesh. A cell's mass perturbs from the cell's centre."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varsolve import checks, geometry, surrogate
from varsolve.atoms import Atoms
from varsolve.certificate import certify
from varsolve.discretize.base import Model, Request
from varsolve.discretize.masses import bayes_risk, blur, refuse_if_large, sample
from varsolve.discretize.shares import CellKernel, as_shares
from varsolve.engines.cut import Cut
from varsolve.geometry import Ball
from varsolve.kernels import Kernel, Uniform
from varsolve.limits import rounded_down
from varsolve.losses import log_odds
from varsolve.objective import Discrete
from varsolve.problem import Densities
from varsolve.psi import Adversarial
from varsolve.rows import Rows, SparseRows, reach
from varsolve.sites import Grid, Sites
from varsolve.stencil import StencilRows


@dataclass(frozen=True, eq=False)
class _Mesh:
    """Masses of total 1 on the cells and atoms of a grid, with room around them for the ball and a cell more."""

    shares: CellKernel
    mass: np.ndarray
    atom_mass: np.ndarray
    ball: Ball
    stencils: dict[float, np.ndarray]  # for ε, and for the radii beside it by which the mesh error is judged

    def discrete(self, eps: float, request: Request) -> Discrete:
        """Return the discrete problem for one of the radii."""
        grid, stencil = self.shares.grid, as_shares(self.stencils[eps])
        n_sites, following = self.mass[0].size + len(grid.atoms), self.shares.kernel.on_data and eps

        def stored(K: sparse.csr_array, site: np.ndarray, mass: np.ndarray) -> tuple[SparseRows, ...]:
            if following:
                data = np.append(self.mass.sum(axis=0), self.atom_mass.sum(axis=0))
                K = self.shares.following(K, site, data, replace(self.ball, eps=eps), request.limits)
            return SparseRows.by_class(K, site, mass)

        rows: tuple[Rows, ...]
        if following and self.mass.any():  # each cell has its own kernel, which the classes share
            (both,) = StencilRows.by_class(stencil, self.mass.sum(axis=0, keepdims=True), n_sites)
            cells = np.flatnonzero(both.mass)
            rows = stored(both.stored().matrix[cells], cells, self.mass.reshape(2, -1)[:, cells])
        else:
            rows = StencilRows.by_class(stencil, self.mass, n_sites)
        if n := len(grid.atoms):
            request.limits.require(
                lambda share: f"use at most {rounded_down(share * n):.0f} atoms, or a coarser mesh",
                arcs=n * math.prod(side + 2 for side in stencil.shape) * max(request.arc_weight, 1) * (eps > 0),
            )
            rows += stored(self.shares.of_atoms(eps), grid.locate(grid.atoms), self.atom_mass)
        return Discrete(rows, n_sites, grid)


@dataclass(frozen=True, eq=False)
class _OnGrid(Model):
    mesh: _Mesh
    request: Request
    lumping_error: float

    def reused(self, request: Request) -> Model | None:
        return replace(self, request=request) if request.objective.psi.concave else None

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        grid = self.mesh.shares.grid
        if len(grid.atoms) and self.mesh.ball.eps and isinstance(self.request.objective.psi, Adversarial):
            # Any ball that meets an atom's cell may see the atom too, so the two share a label. That costs nothing.
            labels = np.r_[labels[: grid.shape.prod()], labels[grid.cell(grid.atoms)]]
        return labels, grid

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        """Estimate the error from balls that are smaller and larger by half the diagonal of a cell."""
        mesh, request, eps, grid = self.mesh, self.request, self.mesh.ball.eps, self.mesh.shares.grid
        if eps == 0 or len({rows.label for rows in self.problem.rows}) < 2:
            return self.lumping_error, False
        shift, change = blur(grid.step, mesh.ball), 0.0
        inner, larger = mesh.discrete(min(mesh.stencils), request), max(mesh.stencils)
        if request.loss or labels.min() != labels.max():  # no ball changes the risk of a constant
            change = max(abs(self._risk_on(other, labels) - risk) for other in (inner, mesh.discrete(larger, request)))
        if not request.objective.psi.concave:
            change = max(change, self._across_cells(labels, shift / eps))
        elif request.tol < risk and (change < request.tol or len(grid.atoms)):
            # Where the classifier has no boundary, or gave up an atom, a smaller ball may favour quite another one.
            task = request.task(inner, tol=max(shift / eps / 100, request.tol))
            plans = (Cut().levels if task.loss else Cut())(task).plans
            change = max(change, risk - task.bound(certify(task.form, plans, inner.n_sites)))
        most = bayes_risk(np.full((2, 1), 0.5), request)  # no optimum is above what a constant costs equal classes
        change += most * sum(2 * eps / h for h in grid.step.tolist() if h > 2 * (eps + shift))  # faces beyond all balls
        return min(change + self.lumping_error, max(risk, most - risk)), False

    def _risk_on(self, problem: Discrete, values: np.ndarray) -> float:
        """Return the risk for another ball of these labels, or of the best logit in the order of this one.

        The logit itself may be infinite where a larger ball brings the other class. Its ties go by who reaches more.
        """
        if (loss := self.request.loss) is None:
            return self.request.objective.risk(problem, values)
        task = self.request.task(problem)
        rank = np.argsort(np.lexsort((log_odds(*reach(task.form, problem.n_sites)), values)))
        exposed = task.exposure(rank)
        return surrogate.risk(loss, surrogate.calibrated(rank, exposed), exposed)

    def _across_cells(self, labels: np.ndarray, shift: float) -> float:
        """Return how far the risk moves if a boundary comes nearer or farther by `shift`·ε.

        A jump of Ψ may fall anywhere in a cell, whose centre alone is looked at. A larger ball need not reveal that.
        """
        objective, d, norm = self.request.objective, self.problem.sites.dimension, self.mesh.ball.norm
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
    kernel = Uniform() if isinstance(request.objective.psi, Adversarial) else kernel
    if stored := 4 * (kernel.on_data > 0 and ball.eps > 0) + bool(request.loss and request.objective.psi.curved):
        request = replace(request, arc_weight=request.arc_weight + stored)
    cells = sample(densities, ball, request, stored=kernel.on_data > 0)
    step, low, shape = cells.step, densities.bounds[:, 0], np.array(cells.mass.shape[1:])
    atoms = atoms or Atoms(np.zeros((0, len(step))), np.zeros((2, 0)))
    total, shift = checks.total(cells.mass, atoms.mass), blur(step, ball) if ball.eps else 0
    before = after = np.floor((ball.eps + shift) * (1 + 1e-6) / step) + (ball.eps > 0)
    if len(atoms.points):
        position = (atoms.points - low) / step
        below, top = np.ceil(-position.min(axis=0, initial=0)), np.maximum(np.floor(position.max(axis=0)) + 1, shape)
        refuse_if_large(densities, (below + top) * step, step, ball, request)
        before, after = before + below, after + top - shape
    grid = Grid(low - before * step, step, (before + shape + after).astype(int), atoms.points)
    mass, inside = np.zeros((2, *grid.shape)), (slice(int(k), int(k + n)) for k, n in zip(before, shape, strict=True))
    np.divide(cells.mass, total, out=mass[:, *inside])

    offset = max(max(-a, b) / (b - a) for a, b in densities.bounds.tolist())
    shares = CellKernel(
        grid, kernel, ball.norm, request.seen(ball).closed, min(4 * geometry.ROUNDING * (1 + offset), 1e-7)
    )
    radii = max(ball.eps - shift, 0), ball.eps, ball.eps + shift
    mesh = _Mesh(shares, mass, atoms.mass / total, ball, dict(zip(radii, shares.stencils(radii), strict=True)))
    return _OnGrid(mesh.discrete(ball.eps, request), mesh, request, max(cells.error, 0) / total, notes=cells.notes)
