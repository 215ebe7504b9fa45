"""Rows on a uniform mesh, where every cell reaches its neighbours by the same pattern."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce

import numba
import numpy as np
from scipy import sparse

from varsolve import loops
from varsolve.loops import STRIP
from varsolve.rows import NEAR_RAMP, Rows, SparseRows, capacity

_ARCS_PER_THREAD = 1_500_000  # less work than this is done before a thread has woken
_ARCS_PER_CALL = 1_000_000_000  # so that Ctrl-C waits a fraction of a second at most


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. numba's own would kill a child that is forked after a solve."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "varsolve")


@dataclass(frozen=True, eq=False)
class StencilRows(Rows):
    """One row for each cell of a mesh of the given `shape`, whose cells are the first of `n_sites` sites.

    `stencil` has odd sides and is centred on the row's own cell. Cells nearer to the edge than its radius have no
    mass, so an offset in the flattened mesh never carries mass around the edge.
    """

    shape: tuple[int, ...]
    stencil: np.ndarray
    n_sites: int

    @classmethod
    def by_class(cls, stencil: np.ndarray, mass: np.ndarray, n_sites: int) -> tuple["StencilRows", ...]:
        """Split cell masses of shape (2, *shape) into the rows of each class that has any."""
        site = np.arange(mass[0].size)
        return tuple(cls(label, w.ravel(), site, w.shape, stencil, n_sites) for label, w in enumerate(mass) if w.any())

    @cached_property
    def offsets(self) -> np.ndarray:
        """The stencil's non-zero entries as steps in the flattened mesh, in increasing order."""
        strides = np.array([math.prod(self.shape[k + 1 :]) for k in range(len(self.shape))])
        return (np.argwhere(self.stencil) - np.array(self.stencil.shape) // 2) @ strides

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight at each of the `offsets`."""
        return self.stencil[self.stencil != 0]

    @cached_property
    def _guard(self) -> int:
        return (int(abs(self.offsets).max(initial=0)) // STRIP + 2) * STRIP

    @cached_property
    def _row_strips(self) -> np.ndarray:
        return self._strips_with(self.mass)

    @cached_property
    def _shifts(self) -> np.ndarray:
        """The steps from a strip to those that it reaches."""
        return np.union1d(self.offsets // STRIP, -(-self.offsets // STRIP))

    @cached_property
    def _site_strips(self) -> np.ndarray:
        reached = np.zeros(len(self._padded(self.mass)) // STRIP, bool)
        for shift in self._shifts:
            reached[self._row_strips // STRIP + shift] = True
        start = np.flatnonzero(reached) * STRIP
        return start[(start >= self._guard) & (start < self._guard + len(self.mass))]

    def _strips_with(self, x: np.ndarray) -> np.ndarray:
        """Return where the strips with a non-zero value start."""
        return np.flatnonzero(self._padded(x).reshape(-1, STRIP).any(axis=1)) * STRIP

    def _padded(self, x: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
        """Return the cells' values with zeros on both sides, so that no loop reads out of range."""
        cells = len(self.mass)
        result = np.zeros(2 * self._guard + -(-cells // STRIP) * STRIP, dtype)
        result[self._guard : self._guard + cells] = x[:cells]
        return result

    def _run(self, loop: Callable[..., None], to_sites: bool, outputs: int, *inputs: np.ndarray) -> list[np.ndarray]:
        """Run a stencil loop over the rows or the sites, on all cores, in the precision of the first input."""
        dtype = inputs[0].dtype
        strips, offsets = (self._site_strips, -self.offsets) if to_sites else (self._row_strips, self.offsets)
        padded = [self._padded(x, dtype) for x in inputs]
        results = [np.zeros(len(padded[0]) + self.n_sites - len(self.mass), dtype) for _ in range(outputs)]
        arguments = (offsets, self.weights.astype(dtype), *padded, *results)
        arcs = len(strips) * STRIP * len(offsets)
        threads = max(1, min(numba.config.NUMBA_NUM_THREADS, arcs // _ARCS_PER_THREAD))
        step = max(1, -(-len(strips) // (threads * (1 + arcs // (threads * _ARCS_PER_CALL)))))
        for first in range(0, len(strips), step * threads):
            mine, *others = (strips[first + k * step : first + (k + 1) * step] for k in range(threads))
            pending = [_pool(os.getpid()).submit(loop, part, *arguments) for part in others]
            loop(mine, *arguments)
            for future in pending:
                future.result()
        for result in results:
            result[self._guard + len(self.mass) :] = 0  # the last strip runs past the mesh
        return [result[self._guard :][: self.n_sites if to_sites else len(self.mass)] for result in results]

    @property
    def arcs(self) -> int:
        return int(np.count_nonzero(self.mass)) * len(self.weights)

    @property
    def swept_arcs(self) -> int:
        return (len(self._row_strips) + len(self._site_strips)) * STRIP * len(self.weights) // 2

    @property
    def totals(self) -> float:
        return float(self.weights.sum())

    def gather(self, x: np.ndarray) -> np.ndarray:
        # Most balls see a hard classifier as all 0 or all 1, and need no sum.
        x, strips = np.asarray(x, float), self._row_strips
        values, index = self._padded(x).reshape(-1, STRIP), strips // STRIP
        kind = (values == 0).all(axis=1) + np.uint8(2) * (values == 1).all(axis=1)
        seen = reduce(np.bitwise_and, (kind[index + shift] for shift in self._shifts), kind[index])
        result, ones = self._with_strips(strips[seen == 0])._run(loops.stencil_sum, False, 1, x)[0], seen == 2
        result[(strips[ones, None] - self._guard + np.arange(STRIP)).ravel()] = np.cumsum(np.r_[0, self.weights])[-1]
        return result

    def scatter(self, y: np.ndarray) -> np.ndarray:
        return self._run(loops.stencil_sum, True, 1, self.mass * y)[0]

    def capacities(self, share: float, p: float, own: bool) -> "StencilRows":
        stencil = capacity(self.stencil, p)
        if own:
            stencil.flat[stencil.size // 2] = 1
        return replace(self, mass=share * self.mass, stencil=stencil)

    def focused(self, rows: np.ndarray, sites: np.ndarray) -> "StencilRows":
        reached = np.intersect1d(self._site_strips, self._strips_with(sites), assume_unique=True)
        return self._with_strips(self._strips_with(rows), reached)

    def _with_strips(self, rows: np.ndarray, sites: np.ndarray | None = None) -> "StencilRows":
        result = copy(self)
        vars(result).update(_row_strips=rows, _site_strips=sites)  # in place of the cached ones
        return result

    def stored(self) -> SparseRows:
        cells = np.flatnonzero(self.mass)
        indptr = np.r_[0, np.cumsum(self.mass > 0)] * len(self.offsets)
        columns = (cells[:, None] + self.offsets).ravel()
        matrix = sparse.csr_array((np.tile(self.weights, len(cells)), columns, indptr), (len(self.mass), self.n_sites))
        return SparseRows(self.label, self.mass, self.site, matrix)

    def columns(self, sites: np.ndarray) -> sparse.csr_array:
        cells = np.flatnonzero(sites < len(self.mass))
        rows = sites[cells, None] - self.offsets
        j, k = np.nonzero(self._padded(self.mass > 0, np.dtype(bool))[self._guard + rows])
        return sparse.csr_array((self.weights[k], (rows[j, k], cells[j])), (len(self.mass), len(sites)))

    def increments(self, start: np.ndarray, order: np.ndarray) -> np.ndarray:
        offsets = -self.offsets[::-1]
        first = np.r_[True, np.diff(offsets) != 1]
        runs = offsets[first], offsets[np.roll(first, -1)] + 1, self.weights[::-1].copy()
        is_cell = order < len(self.mass)
        rises, result = np.empty(is_cell.sum()), np.zeros(len(order))
        mass, t = self._padded(self.mass), self._padded(self.gather(start))
        loops.stencil_increments(order[is_cell] + self._guard, *runs, mass, t, rises)
        result[is_cell] = rises
        return result

    def sent(self, offset: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flow, slope = self._run(loops.stencil_flow, False, 2, offset, level, np.ones_like(level))
        return flow, slope

    def received(self, offset: np.ndarray, level: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flow, slope = self._run(loops.stencil_flow, True, 2, level, offset, mass)
        return flow, slope

    def on_ramp(self, offset: np.ndarray, level: np.ndarray, order: np.ndarray, limit: int) -> tuple[np.ndarray, ...]:
        pairs = np.empty((limit, 2), np.int32)
        i, k = pairs[: loops.stencil_on_ramp(order, self.offsets, offset, level, NEAR_RAMP, pairs)].T
        return i, i + self.offsets[k], self.weights[k]
