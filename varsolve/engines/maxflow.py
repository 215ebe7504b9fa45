"""The normal form as a minimum cut with every arc stored. The source side is class 1.

Class 1 has arcs source → row (mass) and row → site (mass·C); class 0 has site → row (mass·C) and row → sink (mass).
"""

import numpy as np

from varsolve.certificate import ArcPlan, Plan
from varsolve.engines.base import Answer, Task
from varsolve.engines.network import Network
from varsolve.rows import SparseRows

_UNIT = 2.0**60  # the total mass is 1, and OR-tools counts in 64-bit integers


def minimum_cut(task: Task) -> Answer:
    """Return an exact minimiser; among several, the one that the problem's guess leads to."""
    form, n_sites = task.stored_form(), task.problem.n_sites
    source, sink = n_sites, n_sites + 1
    first = np.cumsum([n_sites + 2] + [len(rows.mass) for rows in form])
    # Each block lists its arcs to the sites, then those to the terminal.
    blocks = [_arcs(rows, start, source if rows.label else sink) for rows, start in zip(form, first, strict=False)]
    tail, head, capacity = (
        np.concatenate([np.zeros(0, dtype), *parts]) for dtype, *parts in zip("iiq", *blocks, strict=True)
    )

    network = Network((tail, head, capacity), source, sink, first[-1])
    free = network.free[:n_sites]
    labels = network.cut(np.flatnonzero(task.problem.guess(network.source_side[:n_sites], free)))[:n_sites]

    used = np.split(network.flow / np.maximum(capacity, 1), np.cumsum([len(block[0]) for block in blocks]))
    plans: list[Plan] = [ArcPlan(share[: rows.arcs]) for rows, share in zip(form, used, strict=False)]
    return Answer(labels.astype(float), plans, free)


def _arcs(rows: SparseRows, start: int, terminal: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tails, heads and integer capacities of a block whose rows are the nodes from `start` on."""
    n = len(rows.mass)
    inner = np.r_[start + rows.row, np.full(n, terminal)].astype(np.int32)
    outer = np.r_[rows.matrix.indices, start + np.arange(n)].astype(np.int32)
    capacity = (np.r_[rows.mass[rows.row] * rows.matrix.data, rows.mass] * _UNIT).astype(np.int64)
    return (inner, outer, capacity) if rows.label else (outer, inner, capacity)
