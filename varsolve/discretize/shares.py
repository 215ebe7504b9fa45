"""The share of a point's perturbations that falls in each cell of a uniform mesh."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from varsolve import checks, geometry
from varsolve.blocks import slices
from varsolve.geometry import Ball
from varsolve.kernels import Kernel
from varsolve.limits import Limits
from varsolve.neighbours import close_pairs
from varsolve.rows import picker, reweighted
from varsolve.sites import Grid

_BLOCK = 2**15  # cells around atoms that are measured at a time


@dataclass(frozen=True, eq=False)
class CellKernel:
    """A kernel on the cells of a grid, for balls of this `norm` whose spheres count if `closed`."""

    grid: Grid
    kernel: Kernel
    norm: float
    closed: bool
    slack: float  # the relative rounding in the ratio of ε to the step

    def stencils(self, radii: Sequence[float]) -> list[np.ndarray]:
        """Return for each ε the masses around a cell's centre, with odd sides. They are not yet `as_shares`."""
        sizes = [self._reach(eps) for eps in radii]
        axes = [np.arange(0 if self.kernel.symmetric else -r, r + 1) for r in max(sizes)]
        masses = self._masses(geometry.lattice_points(axes) - 0.5, np.array(radii)[:, None, None])
        stencils = []
        for mass, size in zip(masses.reshape(len(radii), *map(len, axes)), sizes, strict=True):
            for k, (axis, r) in enumerate(zip(axes, size, strict=True)):
                mass = mass.take(abs(np.arange(-r, r + 1) - axis[0]), k)  # mirrored, if only one orthant was measured
            stencils.append(mass)
        return stencils

    def _reach(self, eps: float) -> list[int]:
        """Return how many cells a ball around a cell's centre reaches along each axis."""
        return [int(eps * (1 + self.slack) / h + 0.5) for h in self.grid.step.tolist()]

    def of_atoms(self, eps: float) -> sparse.csr_array:
        """Return the kernel of the grid's atoms, with a column for each site."""
        grid, points = self.grid, self.grid.atoms
        n_sites = grid.shape.prod() + len(points)
        if eps == 0:
            return picker(grid.locate(points), n_sites)
        offsets = geometry.lattice_points([np.arange(-r - 1, r + 2) for r in self._reach(eps)])
        blocks = []
        for X in (points[part] for part in slices(len(points), _BLOCK / len(offsets))):
            cells = np.transpose(np.unravel_index(grid.cell(X), grid.shape))[:, None] + offsets
            mass = self._masses(cells - ((X - grid.corner) / grid.step)[:, None], np.full((1, 1, 1), eps))
            share, (row, k) = np.array([as_shares(one) for one in mass]), mass.nonzero()
            column = np.ravel_multi_index(cells[row, k].T, grid.shape)
            blocks.append(sparse.csr_array((share[row, k], (row, column)), (len(X), n_sites)))
        return sparse.vstack(blocks, "csr")

    def following(
        self, K: sparse.csr_array, site: np.ndarray, data: np.ndarray, ball: Ball, limits: Limits
    ) -> sparse.csr_array:
        """Return the kernel K of points on these sites, with its part `on_data` moved onto the `data` in each ball."""
        grid, share = self.grid, self.kernel.on_data
        cell_share = (grid.step / ball.eps).prod() / geometry.ball_volume(grid.dimension, ball.norm)
        found = np.minimum(K.data, cell_share)
        found *= (data / cell_share)[K.indices]
        seen = np.add.reduceat(found, K.indptr[:-1])
        if len(grid.atoms):
            i, j = close_pairs(grid.points[site], grid.atoms, ball, limits)
            j = grid.shape.prod() + j
            seen += np.bincount(i, data[j], len(site))
        scale = share / np.maximum(seen, 1e-300)
        found *= scale.repeat(np.diff(K.indptr))
        found += (1 - share) * K.data
        K = reweighted(K, found)
        return K + sparse.csr_array((scale[i] * data[j], (i, j)), K.shape) if len(grid.atoms) else K

    def _masses(self, corner: np.ndarray, eps: np.ndarray) -> np.ndarray:
        """Return the kernel's mass, shape (n, m), in cells whose lower corners lie `corner` steps from a ball's centre.

        `corner` and `eps` broadcast to (n, m, d). A ball that is next to nothing stays in its cell.
        """
        step = self.grid.step
        point = eps < 1e-12 * step.min()
        scale = step / np.where(point, step, eps)
        lo, hi = corner * scale, (corner + 1) * scale
        near = geometry.box_distance(lo, hi, self.norm)
        met = geometry.within(near, 1, self.slack, self.closed) & ~point[..., 0]
        mass = (point[..., 0] & ((lo <= 0) & (hi > 0)).all(axis=-1)).astype(float)
        least = 1e-200 * self.kernel.fills_ball  # the support comes from geometry, not from rounded volumes
        mass[met] = np.maximum(self.kernel.mass_in_boxes(lo[met], hi[met], self.norm), least)
        return mass


def as_shares(mass: np.ndarray) -> np.ndarray:
    """Return a kernel's masses in the cells around one point as shares."""
    return mass / checks.number(float(mass.sum()), "the kernel's mass on the ball")
