"""The normal form as a minimum cut with every arc stored. The source side is class 1.

Class 1 has arcs source → row (mass) and row → site (mass·C); class 0 has site → row (mass·C) and row → sink (mass).
"""

import numpy as np

from varsolve.certificate import ArcPlan, Plan
from varsolve.engines.base import Answer, Task
from varsolve.engines.network import FlowNetwork

_UNIT = 2.0**60  # the total mass is 1, and OR-tools counts in 64-bit integers


def minimum_cut(task: Task) -> Answer:
    """Return an exact minimiser; among several, the one that the problem's guess leads to."""
    form, n_sites = task.stored_form(), task.problem.n_sites
    source, sink = n_sites, n_sites + 1
    # Each block lists its arcs to the sites, then those to the terminal.
    tail, head, capacity = (np.empty(sum(rows.arcs + len(rows.mass) for rows in form), dtype) for dtype in "iiq")
    spans, start, size = [], 0, n_sites + 2
    for rows in form:
        middle, nodes = start + rows.arcs, np.arange(size, size + len(rows.mass), dtype=np.int32)
        (inner, outer), end, counts = (tail, head)[:: rows.sign], middle + len(nodes), np.diff(rows.matrix.indptr)
        inner[start:middle], inner[middle:end] = nodes.repeat(counts), source if rows.label else sink
        outer[start:middle], outer[middle:end] = rows.matrix.indices, nodes
        capacity[middle:end] = mass = _UNIT * rows.mass
        np.multiply(mass.repeat(counts), rows.matrix.data, out=capacity[start:middle], casting="unsafe")
        spans.append(slice(start, middle))
        start, size = end, size + len(nodes)

    network = FlowNetwork((tail, head, capacity), source, sink, size)
    free, labels = network.free[:n_sites], network.source_side[:n_sites]
    if free.any():
        labels = network.cut(np.flatnonzero(task.problem.guess(labels, free)))[:n_sites]
    plans: list[Plan] = [ArcPlan(network.flow[span] / np.maximum(capacity[span], 1)) for span in spans]
    return Answer(labels, plans, free)
