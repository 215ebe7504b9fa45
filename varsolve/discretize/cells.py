"""Atoms under any Ψ: sparse cells in 1 to 3 dimensions, with bounds on the continuum optimum, and samples beyond."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from varsolve.atoms import Atoms
from varsolve.certificate import ArcPlan, Attack, certify
from varsolve.discretize.balls import Balls
from varsolve.discretize.base import Model, Request
from varsolve.discretize.cap import adversarial_cap
from varsolve.discretize.exact import on_parts
from varsolve.discretize.forest import Forest
from varsolve.discretize.leaves import Leaves
from varsolve.discretize.refinement import Refinement
from varsolve.discretize.samples import on_samples
from varsolve.geometry import Ball
from varsolve.kernels import Kernel
from varsolve.limits import rounded_down
from varsolve.losses import ConvexLoss, Logistic
from varsolve.rows import picker
from varsolve.sites import Sites

_MERGED_FROM = 300_000  # arcs


@dataclass(frozen=True, eq=False)
class OnCells(Model):
    """No classifier on the continuum does better than `floor`, and the discrete optimum is no worse than `ceiling`."""

    balls: Balls
    floor: float
    ceiling: float
    relaxed: tuple[Attack, np.ndarray] | None  # the attack on the relaxed pieces, and the contested site of each

    def mesh_error(self, labels: np.ndarray, risk: float) -> tuple[float, bool]:
        return max(min(risk, self.ceiling) - self.floor, 0.0), self.balls.kernel.density is None

    def reused(self, request: Request) -> None:
        return None

    def classifier(self, labels: np.ndarray) -> tuple[np.ndarray, Sites]:
        return self.balls.with_rest(labels), self.problem.sites

    def real(self, attack: Attack) -> Attack:
        """Return the relaxed attack, since the discrete one may match balls that share a cell but no point."""
        if self.relaxed is None or self.balls.request.objective.psi.curved:  # whose chords would differ
            return attack
        relaxed, site = self.relaxed
        site, plans = np.r_[np.arange(self.balls.first), self.balls.first + site], []
        for rows, moves in zip(attack.form, relaxed.plans, strict=True):
            arcs, C = moves.listed, rows.stored().matrix
            sent = sparse.csr_array((arcs.share, (arcs.row, site[arcs.site])), C.shape)
            plans.append(ArcPlan(sent[rows.stored().row, C.indices] / C.data))
        return certify(attack.form, plans, self.problem.n_sites)


def on_cells(atoms: Atoms, ball: Ball, kernel: Kernel, request: Request) -> Model:
    """Return the problem on the user's uniform cells or on refined ones, or from 4 dimensions on, on samples."""
    balls = Balls(atoms, ball, kernel, request)
    if balls.d > 3:
        return on_samples(balls)
    if exact := on_parts(balls):
        return exact
    forest = plant(balls)  # first, since its refusal names the stricter limit
    cap = adversarial_cap(balls) if _has_cap(balls) else None
    if request.loss and not (request.uniform or (isinstance(request.loss, ConvexLoss) and request.loss.strict)):
        # This loss may see only {η̂ > ½}, but the solution is to hold all of η̂.
        forest.balls = Balls(atoms, ball, kernel, replace(request, loss=Logistic()))
        Refinement(forest).run(np.inf)
        forest.balls = balls
    (cells := Refinement(forest)).run(cap.risk if cap else np.inf)
    if cap and cap.risk < cells.ceiling - 1e-12:
        return cap.above(cells.floor, cells.proof, proved=kernel.density is None)
    leaves, shares, relaxed, merged = cells.leaves, cells.leaves.exact.matrices(), cells.attack, None
    if not request.uniform and not request.loss and leaves.depth.sum() > _MERGED_FROM:
        merged = _by_root_and_label(leaves, cells.values[balls.first :])  # so that the last solve is a small one
        merge = picker(merged, merged.max() + 1)
        shares, relaxed = [K @ merge for K in shares], relaxed and (relaxed[0], merged[relaxed[1]])
    problem = balls.problem(shares, leaves.tree(merged))
    notes = cap.notes if cap else ()
    return OnCells(problem, balls, cells.floor, cells.ceiling, relaxed, notes=notes, proof=cells.proof)


def _has_cap(balls: Balls) -> bool:
    """Whether the adversarial classifier may stand in for the cells' one, with the same cost for a lost point."""
    request, sees_edge = balls.request, balls.kernel.sees_edge(balls.ball)
    return not (request.uniform or request.maximum or sees_edge) and request.objective.psi(np.ones(1))[0] == 1


def plant(balls: Balls) -> Forest:
    """Return the user's uniform cells, or else coarse ones."""
    request, ball, d = balls.request, balls.ball, balls.d
    across = request.cells_per_eps or (1 if balls.kernel.density is None else {1: 16, 2: 4, 3: 2}[d])
    extent = np.ptp(balls.points, axis=0).max() or 2 * ball.eps
    step = ball.eps / across if request.mesh is None else extent / request.mesh
    step = min(step, 1e4 * ball.eps)  # in larger cells, rounding would blur a ball

    def remedy(share: float) -> str:
        across = (min(2 * ball.eps / step + 1, 1e30) * share ** (1 / d) - 1) / 2
        if not request.uniform or across < 1:
            return f"use at most {rounded_down(balls.n * share):.0f} rows" + request.uniform * " or the default mesh"
        if request.mesh is None:
            return f"use a coarser mesh: cells_per_eps {rounded_down(across):g} or less"
        return f"use a coarser mesh: {rounded_down(max(extent / ball.eps * across, 1)):.0f} or less"

    return Forest(balls, step, remedy)


def _by_root_and_label(leaves: Leaves, labels: np.ndarray) -> np.ndarray:
    """Number the sites so that those of one label in one root share a number."""
    root = leaves.covers.ancestors.indices[leaves.covers.ancestors.indptr[:-1]]
    return np.unique(2 * root[leaves.exact.leaf].astype(np.int64) + labels, return_inverse=True)[1]
