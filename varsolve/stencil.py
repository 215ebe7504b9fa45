"""Rows on a uniform mesh, where every cell reaches its neighbours by the same pattern."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from itertools import pairwise

import numba
import numpy as np
from scipy import sparse

from varsolve import loops
from varsolve.loops import STRIP
from varsolve.rows import NEAR_RAMP, Arcs, Rows, SparseRows, capacity

THREADS: int = numba.config.NUMBA_NUM_THREADS
_FEW_ARCS = 50_000  # which are sooner listed than planned for
_ARCS_PER_THREAD = 1_500_000  # less work than this is done before a thread has woken
_ARCS_PER_CALL = 1_000_000_000  # so that Ctrl-C waits a fraction of a second at most


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. numba's own would kill a child that is forked after a solve."""
    return ThreadPoolExecutor(THREADS, "varsolve")


def _on_all_cores(loop: Callable[..., None], by_strip: Sequence[np.ndarray], arcs: int, *shared: np.ndarray) -> None:
    """Call loop(*by_strip, *shared) in pieces, which visit this many arcs together."""
    threads = max(1, min(THREADS, arcs // _ARCS_PER_THREAD))
    count = len(by_strip[0])
    step = max(1, -(-count // (threads * (1 + arcs // (threads * _ARCS_PER_CALL)))))
    for first in range(0, count, step * threads):
        mine, *others = ([x[first + k * step : first + (k + 1) * step] for x in by_strip] for k in range(threads))
        pending = [_pool(os.getpid()).submit(loop, *part, *shared) for part in others]
        loop(*mine, *shared)
        for future in pending:
            future.result()


@dataclass(frozen=True, eq=False)
class _Pass:
    """What a loop over the rows or the sites visits: strip n, and from it the offsets in the ranges `spans[n]`."""

    strips: np.ndarray
    spans: np.ndarray
    offsets: np.ndarray

    @classmethod
    def whole(cls, strips: np.ndarray, offsets: np.ndarray) -> "_Pass":
        return cls(strips, np.full((len(strips), 1, 2), [0, len(offsets)], np.int32), offsets)

    @cached_property
    def arcs(self) -> int:
        return STRIP * int((self.spans[..., 1] - self.spans[..., 0]).sum())

    def trimmed(self, runs: np.ndarray, here: np.ndarray, there: np.ndarray) -> "_Pass":
        """Return the pass over these runs of offsets, each without the ends at which here + there < 0."""
        spans = np.tile(runs, (len(self.strips), 1, 1))
        _on_all_cores(loops.stencil_trim, (self.strips, spans), self.arcs, self.offsets, here, there)
        return replace(self, spans=spans)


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
        strides = [math.prod(self.shape[k + 1 :]) for k in range(len(self.shape))]
        axes = zip(self.stencil.nonzero(), self.stencil.shape, strides, strict=True)
        return reduce(np.add, ((k - side // 2) * stride for k, side, stride in axes))

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight at each of the `offsets`."""
        return self.stencil[self.stencil != 0]

    @cached_property
    def _runs(self) -> np.ndarray:
        """The ranges of k over which `offsets[k]` counts up by one."""
        edges = [0, *((self.offsets[1:] - self.offsets[:-1] != 1).nonzero()[0] + 1).tolist(), len(self.offsets)]
        return np.array(list(pairwise(edges)), np.int32)

    @cached_property
    def strips(self) -> np.ndarray:
        """The same ranges in pieces of at most a strip, from the outside in."""
        pieces = [(k, min(k + STRIP, stop)) for first, stop in self._runs.tolist() for k in range(first, stop, STRIP)]
        return np.array(sorted(pieces, key=lambda piece: -abs(sum(piece) - len(self.offsets))), np.int32).reshape(-1, 2)

    @property
    def unbounded(self) -> bool:
        """Whether every arc can take the whole mass of its row, as under Ψ_0."""
        return bool(self.weights.min(initial=1) >= 1)

    @cached_property
    def _cells(self) -> np.ndarray:
        """The rows with mass."""
        return self.mass.nonzero()[0]

    @cached_property
    def guard(self) -> int:
        """More cells than any strip reaches beyond the mesh."""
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
        return start[(start >= self.guard) & (start < self.guard + len(self.mass))]

    @cached_property
    def _all_arcs(self) -> "_Passes":
        return self._between(self._row_strips, self._site_strips)

    def _between(self, row_strips: np.ndarray, site_strips: np.ndarray) -> "_Passes":
        return _Passes(self, _Pass.whole(row_strips, self.offsets), _Pass.whole(site_strips, -self.offsets))

    def _strips_with(self, x: np.ndarray) -> np.ndarray:
        """Return where the strips with a non-zero value start."""
        return np.flatnonzero(self._padded(x).reshape(-1, STRIP).any(axis=1)) * STRIP

    def _padded(self, x: np.ndarray, dtype: np.dtype | None = None, fill: float = 0) -> np.ndarray:
        """Return the cells' values with `fill` on both sides, so that no loop reads out of range."""
        cells = len(self.mass)
        result = np.empty(2 * self.guard + -(-cells // STRIP) * STRIP, dtype or float)
        result[: self.guard] = result[self.guard + cells :] = fill
        result[self.guard : self.guard + cells] = x[:cells]
        return result

    def _run(
        self, loop: Callable[..., None], over: _Pass, size: int, outputs: int, *inputs: np.ndarray
    ) -> list[np.ndarray]:
        """Return the first `size` values of each output of a stencil loop, in the precision of the first input."""
        dtype = inputs[0].dtype
        padded = [self._padded(x, dtype) for x in inputs]
        results = [np.zeros(len(padded[0]) + self.n_sites - len(self.mass), dtype) for _ in range(outputs)]
        arguments = over.offsets, self.weights.astype(dtype), *padded, *results
        _on_all_cores(loop, (over.strips, over.spans), over.arcs, *arguments)
        for result in results:
            result[self.guard + len(self.mass) :] = 0  # the last strip runs past the mesh
        return [result[self.guard :][:size] for result in results]

    @cached_property
    def arcs(self) -> int:
        return int(np.count_nonzero(self.mass)) * len(self.weights)

    @property
    def swept_arcs(self) -> int:
        if self.arcs < _FEW_ARCS:
            return self.arcs
        return (self._all_arcs.over_rows.arcs + self._all_arcs.over_sites.arcs) // 2

    @property
    def totals(self) -> float:
        return float(self.weights.sum())

    def gather(self, x: np.ndarray) -> np.ndarray:
        if self.arcs < _FEW_ARCS:
            result = np.zeros(len(self.mass))
            result[self._cells] = np.einsum("ik,k", x.take(self._cells[:, None] + self.offsets), self.weights)
            return result
        # Most balls see a hard classifier as all 0 or all 1, and need no sum.
        x, strips = np.asarray(x, float), self._row_strips
        values, index = self._padded(x).reshape(-1, STRIP), strips // STRIP
        kind = (values == 0).all(axis=1) + np.uint8(2) * (values == 1).all(axis=1)
        seen = reduce(np.bitwise_and, (kind[index + shift] for shift in self._shifts), kind[index])
        mixed, ones = _Pass.whole(strips[seen == 0], self.offsets), seen == 2
        result = self._run(loops.stencil_sum, mixed, len(self.mass), 1, x)[0]
        result[(strips[ones, None] - self.guard + np.arange(STRIP)).ravel()] = np.cumsum(np.r_[0, self.weights])[-1]
        return result

    def scatter(self, y: np.ndarray) -> np.ndarray:
        return self._run(loops.stencil_sum, self._all_arcs.over_sites, self.n_sites, 1, self.mass * y)[0]

    def capacities(self, share: float, p: float, own: bool) -> "StencilRows":
        stencil = capacity(self.stencil, p)
        if own:
            stencil.flat[stencil.size // 2] = 1
        return replace(self, mass=share * self.mass, stencil=stencil)

    def focused(self, rows: np.ndarray, sites: np.ndarray) -> Arcs:
        reached = np.intersect1d(self._site_strips, self._strips_with(sites), assume_unique=True)
        return self._between(self._strips_with(rows), reached)

    def in_use(self, offset: np.ndarray, level: np.ndarray) -> Arcs:
        never, passes = np.finfo(level.dtype).min / 2, self._all_arcs
        offset = self._padded(np.where(self.mass > 0, offset + NEAR_RAMP, never), level.dtype, never)
        level = self._padded(level, level.dtype, never)
        over_rows = passes.over_rows.trimmed(self._runs, offset, level)
        return _Passes(self, over_rows, passes.over_sites.trimmed(self._runs, level, offset))

    def stored(self) -> SparseRows:
        return self._stored

    @cached_property
    def _stored(self) -> SparseRows:
        index = np.int32 if max(self.arcs, self.n_sites) < 2**31 else np.int64
        cells = self._cells.astype(index)
        indptr = (np.r_[0, np.cumsum(self.mass > 0)] * len(self.offsets)).astype(index)
        columns = (cells[:, None] + self.offsets.astype(index)).ravel()
        matrix = sparse.csr_array((np.tile(self.weights, len(cells)), columns, indptr), (len(self.mass), self.n_sites))
        return SparseRows(self.label, self.mass, self.site, matrix)

    def columns(self, sites: np.ndarray) -> sparse.csr_array:
        cells = np.flatnonzero(sites < len(self.mass))
        rows = sites[cells, None] - self.offsets
        j, k = np.nonzero(self._padded(self.mass > 0, np.dtype(bool))[self.guard + rows])
        return sparse.csr_array((self.weights[k], (rows[j, k], cells[j])), (len(self.mass), len(sites)))

    def increments(self, start: np.ndarray, order: np.ndarray) -> np.ndarray:
        first, stop = self._runs[::-1].T
        runs = -self.offsets[stop - 1], 1 - self.offsets[first], self.weights[::-1].copy()
        is_cell = order < len(self.mass)
        rises, result = np.empty(is_cell.sum()), np.zeros(len(order))
        mass, t = self._padded(self.mass), self._padded(self.gather(start))
        loops.stencil_increments(order[is_cell] + self.guard, *runs, mass, t, rises)
        result[is_cell] = rises
        return result

    def sent(self, offset: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._all_arcs.sent(offset, level)

    def received(self, offset: np.ndarray, level: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._all_arcs.received(offset, level, mass)


@dataclass(frozen=True, eq=False)
class _Passes(Arcs):
    """Some arcs of a stencil, as seen from the rows and from the sites."""

    rows: StencilRows
    over_rows: _Pass
    over_sites: _Pass

    def sent(self, offset: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = offset, level, np.ones(1, level.dtype)
        flow, slope = self.rows._run(loops.stencil_flow, self.over_rows, len(offset), 2, *inputs)
        return flow, slope

    def received(self, offset: np.ndarray, level: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flow, slope = self.rows._run(loops.stencil_flow, self.over_sites, self.rows.n_sites, 2, level, offset, mass)
        return flow, slope
