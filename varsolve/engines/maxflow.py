"""The normal form as a minimum cut with every arc stored.

One class has arcs source → row (mass) and row → site (mass·C), and the source side is its region. The other has
site → row (mass·C) and row → sink (mass). The lighter class is the source, since less is then left to send back.
"""

from collections.abc import Sequence

import numpy as np

from varsolve.certificate import ArcPlan, Plan
from varsolve.engines.base import Answer, Task
from varsolve.engines.network import FlowNetwork
from varsolve.rows import SparseRows

_UNIT = 2.0**60  # the total mass is 1, and OR-tools counts in 64-bit integers


def minimum_cut(task: Task) -> Answer:
    """Return an exact minimiser; among several, the one that the problem's guess leads to."""
    form, n = task.stored_form(), task.problem.n_sites
    sender = int(sum(rows.sign * rows.mass.sum() for rows in form) <= 0)
    arcs, spans = _arcs(form, n, sender)
    network = FlowNetwork(arcs, n, n + 1, n + 2 + sum(len(rows.mass) for rows in form), task.on_grid)
    free, side = network.free[:n], network.source_side[:n]
    if free.any():
        guess = task.problem.guess(side == sender, free)
        side = network.cut((guess == sender).nonzero()[0])[:n]
    return Answer(side == sender, _plans(network.preflow(), arcs[2], spans), free)


def _arcs(form: Sequence[SparseRows], n: int, sender: int) -> tuple[tuple[np.ndarray, ...], list[tuple[int, int]]]:
    """Return tails, heads and capacities, and the span of each block's arcs to the sites, which its terminal's follow.

    The nodes are the n sites, the source, the sink and the rows.
    """
    tail, head, capacity = (np.empty(sum(rows.arcs + len(rows.mass) for rows in form), dtype) for dtype in "iiq")
    spans, start, size = [], 0, n + 2
    for rows in form:
        sends, nodes = rows.label == sender, np.arange(size, size + len(rows.mass), dtype=np.int32)
        (inner, outer), middle = (tail, head) if sends else (head, tail), start + rows.arcs
        end = middle + len(nodes)
        inner[start:middle], inner[middle:end] = nodes.repeat(rows.counts), n if sends else n + 1
        outer[start:middle], outer[middle:end] = rows.matrix.indices, nodes
        capacity[middle:end] = mass = _UNIT * rows.mass
        np.multiply(mass.repeat(rows.counts), rows.matrix.data, out=capacity[start:middle], casting="unsafe")
        spans.append((start, middle))
        start, size = end, size + len(nodes)
    return (tail, head, capacity), spans


def _plans(preflow: np.ndarray, capacity: np.ndarray, spans: list[tuple[int, int]]) -> list[Plan]:
    """Return an optimal attack. A row that receives too much is cut down by the certificate, at no loss."""
    (number,) = (preflow > 0).nonzero()
    used, found = preflow[number] / capacity[number], zip(spans, number.searchsorted(spans), strict=True)
    return [ArcPlan(used[low:high], number[low:high] - start) for (start, _), (low, high) in found]
