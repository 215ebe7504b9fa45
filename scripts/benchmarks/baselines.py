"""What a careful user would write with SciPy, OR-tools, CVXPY or plain torch. None of it calls varsolve."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from ortools.graph.python.max_flow import SimpleMaxFlow
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    squares = (-2 * A) @ B.T
    squares += np.vecdot(A, A)[:, None]
    squares += np.vecdot(B, B)
    return squares


def network(conflicts: sparse.csr_array, supply: int, demand: int) -> sparse.csr_array:
    """Return the arcs of the rows, the columns, the source and the sink, in that order."""
    (n0, n1), m = conflicts.shape, conflicts.nnz
    heads = np.concatenate([conflicts.indices + n0, np.full(n1, n0 + n1 + 1), np.arange(n0)], dtype=np.int32)
    starts = np.concatenate([conflicts.indptr, m + np.arange(1, n1 + 1), [len(heads)] * 2], dtype=np.int32)
    capacity = np.repeat(np.array([supply + 1, demand, supply], np.int32), [m, n1, n0])
    return sparse.csr_array((capacity, heads, starts), (n0 + n1 + 2,) * 2)


def recursive_log_loss(conflicts: sparse.csr_array) -> float:
    """Return the total loss by the recursion of Bhagoji, Cullina, Sehwag and Mittal, for points that all conflict."""
    n0, n1 = conflicts.shape
    if min(n0, n1) > 1 and conflicts.nnz < n0 * n1:
        graph = network(conflicts, n1, n0)
        result = maximum_flow(graph, n0 + n1, n0 + n1 + 1)
        if result.flow_value < n0 * n1:
            side = np.zeros(n0 + n1 + 2, bool)
            side[breadth_first_order(graph - result.flow, n0 + n1, return_predecessors=False)] = True
            del graph, result
            return sum(recursive_log_loss(conflicts[part[:n0]][:, part[n0:-2]]) for part in (side, ~side))
    return sum(n * math.log((n0 + n1) / n) for n in (n0, n1) if n)


def published(X: np.ndarray, y: np.ndarray, eps: float, loss: str, norm: float = 2) -> float:
    """Return the adversarial optimum of a cloud by the published method."""
    from scipy.spatial import KDTree

    A, B = X[y == 0], X[y == 1]
    if loss == "zero-one":
        near = KDTree(A).sparse_distance_matrix(KDTree(B), 2 * eps, norm, output_type="ndarray")
        conflicts = sparse.csr_array((np.ones(len(near), bool), (near["i"], near["j"])), (len(A), len(B)))
        return maximum_flow(network(conflicts, 1, 1), len(X), len(X) + 1).flow_value / len(X)
    near = squared_distances(A, B) < 4 * eps**2
    near = near[near.any(axis=1)][:, near.any(axis=0)]
    columns = np.broadcast_to(np.arange(near.shape[1], dtype=np.int32), near.shape)[near]
    starts = np.r_[0, near.sum(axis=1).cumsum()].astype(np.int32)
    return recursive_log_loss(sparse.csr_array((np.ones(len(columns), bool), columns, starts), near.shape)) / len(X)


def uniform_mesh(X: np.ndarray, y: np.ndarray, eps: float, p: float, across: int) -> float:
    """Return the `cvar` optimum of points in the plane, on the cell centres that both classes reach."""
    centres, offsets = X / eps * across, np.arange(-across, across + 2)
    corner = np.floor(centres).astype(np.int64)
    dx, dy = ((corner[:, k, None] + offsets - centres[:, k, None]) ** 2 for k in (0, 1))
    row, a, b = np.nonzero(dx[:, :, None] + dy[:, None, :] < across**2)
    corner -= corner.min(axis=0)
    key = (corner[row, 0] + a) * (corner[:, 1].max() + len(offsets)) + corner[row, 1] + b
    reached = np.zeros((2, key.max() + 1), bool)
    reached[y[row], key] = True
    both, unit, rows = reached.all(axis=0), 2**36, np.arange(len(y))
    share = (unit * np.minimum(1 / (p * np.bincount(row)), 1)).astype(np.int64)
    row, cell = row[both[key]], len(y) + 2 + np.cumsum(both)[key[both[key]]]
    network, one = SimpleMaxFlow(), y[row] > 0
    network.add_arcs_with_capacity(np.where(one, row, cell), np.where(one, cell, row), share[row])
    network.add_arcs_with_capacity(np.where(y, len(y), rows), np.where(y, rows, len(y) + 1), np.full(len(y), unit))
    network.solve(len(y), len(y) + 1)
    return network.optimal_flow() / unit / len(y)


class Points(NamedTuple):
    """One class. Point i has `mass[i]`, is on `sites[i, 0]`, and moves to `sites[i, k]` by `weights[i, k]`."""

    mass: np.ndarray
    sites: np.ndarray
    weights: np.ndarray


def mesh_points(rho: np.ndarray, eps: float, norm: float = 2, kernel: str = "uniform") -> list[Points]:
    """Return the cells of [−1, 1]^d, with masses of shape (2, *cells), from 8^d points of each cell in the ball."""
    d, across = rho.ndim - 1, eps * rho.shape[1] / 2
    radius = math.floor(across + 0.5)
    offsets = np.indices([2 * radius + 1] * d).reshape(d, -1).T - radius
    offsets = offsets[np.argsort(abs(offsets).sum(axis=1))]
    z = (offsets[:, None] + (np.indices([8] * d).reshape(d, -1).T - 3.5) / 8) / across
    density = np.exp(-2 * np.square(z).sum(axis=2)) if kernel == "gaussian" else 1
    weights = (density * (np.linalg.norm(z, norm, axis=2) < 1)).sum(axis=1)
    rho = np.pad(rho / rho.sum(), [(0, 0)] + [(radius, radius)] * d)
    steps, weights = (offsets @ rho.shape[1] ** np.arange(d)[::-1])[weights > 0], weights[weights > 0] / weights.sum()
    classes = []
    for mass in rho.reshape(2, -1):
        cells = np.flatnonzero(mass > 1e-12).astype(np.int32)
        sites = cells[:, None] + steps.astype(np.int32)
        if kernel == "remark11":
            data = rho.sum(axis=0).ravel()[sites] * weights
            classes.append(Points(mass[cells], sites, (weights + data / data.sum(axis=1, keepdims=True)) / 2))
        else:
            classes.append(Points(mass[cells], sites, weights[None]))
    return classes


def space_points(K: sparse.csr_array, w: np.ndarray) -> list[Points]:
    """Return a finite space whose rows are equally long, and begin with their own site."""
    return [Points(mass, *(x.reshape(K.shape[0], -1) for x in (K.indices, K.data))) for mass in w / w.sum()]


def normal_form(classes: list[Points], terms: Sequence[tuple[float, float]], own: bool) -> list[tuple[int, Points]]:
    """Return each class's points for each term c·min(t/p, 1) of Ψ, with the share that each site adds to the loss."""
    blocks = []
    for label, (mass, sites, weights) in enumerate(classes):
        for c, p in terms:
            shares = np.minimum(weights / p, 1) if p else np.ones_like(weights)
            shares[:, 0] = 1 if own else shares[:, 0]
            blocks.append((label, Points(c * mass, sites, shares)))
    return blocks


def cut(blocks: list[tuple[int, Points]], library: str) -> float:
    """Return the least 0-1 risk by one max-flow. Node 0 is the source and 1 the sink."""
    unit, dtype = (2**50, np.int64) if library == "OR-tools" else (2**31 - 1, np.int32)
    parts, size = [], 3 + max(int(points.sites.max()) for _, points in blocks)
    for label, (mass, sites, shares) in blocks:
        nodes, size = np.arange(size, size + len(mass), dtype=np.int32), size + len(mass)
        ends = (np.repeat(nodes, sites.shape[1]), 2 + sites.ravel())[:: 2 * label - 1]
        parts.append((*ends, (unit * mass[:, None] * shares).astype(dtype).ravel()))
        parts.append((*(np.full_like(nodes, 1 - label), nodes)[:: 2 * label - 1], (unit * mass).astype(dtype)))
    tail, head, capacity = map(np.concatenate, zip(*parts, strict=True))
    tail, head, capacity = (x[capacity > 0] for x in (tail, head, capacity))
    if library == "SciPy":
        return maximum_flow(sparse.csr_array((capacity, (tail, head)), shape=(size, size)), 0, 1).flow_value / unit
    return _solved(tail, head, capacity).optimal_flow() / unit


def _solved(tail: np.ndarray, head: np.ndarray, capacity: np.ndarray) -> SimpleMaxFlow:
    flows = SimpleMaxFlow()
    flows.add_arcs_with_capacity(tail, head, capacity)
    flows.solve(0, 1)
    return flows


LEAST: dict[str, Callable[[float, float], float]] = {  # of m0·φ(−f) + m1·φ(f)
    "logistic": lambda m0, m1: m0 * math.log1p(m1 / m0) + m1 * math.log1p(m0 / m1),
    "exponential": lambda m0, m1: 2 * math.sqrt(m0 * m1),
    "hinge": lambda m0, m1: 2 * min(m0, m1),
    "squared": lambda m0, m1: 4 * m0 * m1 / (m0 + m1),
    "sigmoid": min,
}


def recursive_cuts(blocks: list[tuple[int, Points]], loss: str) -> float:
    """Return the least surrogate risk by the published recursion, carried over to capacities, with OR-tools."""
    mass = np.concatenate([points.mass for _, points in blocks])
    label = np.concatenate([np.full(len(points.mass), label) for label, points in blocks])
    site = np.concatenate([points.sites.ravel() for _, points in blocks])
    capacity = np.concatenate([(points.mass[:, None] * points.weights).ravel() for _, points in blocks])
    row = np.repeat(np.arange(len(mass)), len(site) // len(mass))
    total, pending = 0.0, [(row, site, capacity, label, mass, np.zeros((2, site.max() + 1)))]
    while pending:
        row, site, capacity, label, left, arrived = pending.pop()
        left, n, ones = np.minimum(left, np.bincount(row, capacity, len(left))), arrived.shape[1], label[row] > 0
        m = arrived.sum(axis=1) + np.bincount(label, left, 2)
        if m.min() < 1e-9:
            continue
        supply = np.r_[arrived[1] / m[1] - arrived[0] / m[0], (2 * label - 1) * left / m[label]]
        nodes, ends = 2 + np.arange(len(supply)), (2 + n + row, 2 + site)
        tail = np.r_[np.where(ones, *ends), np.where(supply > 0, 0, nodes)]
        head = np.r_[np.where(ones, *ends[::-1]), np.where(supply > 0, nodes, 1)]
        flows = _solved(tail, head, (2**50 * np.r_[capacity / m[label[row]], abs(supply)]).astype(np.int64))
        above = np.isin(nodes[:n], flows.get_source_side_min_cut())
        if flows.optimal_flow() / 2**50 > supply[supply > 0].sum() - 1e-6 or above.all() or not above.any():
            total += LEAST[loss](*m)
            continue
        worse = above[site] != ones  # a row fills these arcs first
        room = np.bincount(row, capacity * worse, len(left))
        fills = room < left
        np.add.at(arrived, (label[row], site), capacity * (worse & fills[row]))
        for part in above, ~above:
            kept = part[site] & (worse != fills[row])
            rows, new = np.unique(row[kept], return_inverse=True)
            sites = (np.cumsum(part) - 1)[site[kept]]
            pending.append((new, sites, capacity[kept], label[rows], (left - room * fills)[rows], arrived[:, part]))
    return total


def programme(blocks: list[tuple[int, Points]], maximum: bool = False) -> float:
    """Return the least 0-1 risk through CVXPY; or with `maximum`, the least logistic risk under [G] (38)."""
    import cvxpy as cp

    n = 1 + max(points.sites.max() for _, points in blocks)
    u, cost, constraints = cp.Variable(n, bounds=[-40, 40] if maximum else [0, 1]), 0, []
    for label, (mass, sites, shares) in blocks:
        wrong, z = cp.Variable(n) if maximum else 1 - u if label else u, cp.Variable(len(mass), nonneg=True)
        constraints += [wrong >= cp.logistic((1 - 2 * label) * u)] if maximum else []
        paid = z + cp.sum(cp.multiply(np.broadcast_to(shares, sites.shape), cp.pos(wrong[sites] - z[:, None])), axis=1)
        cost += n * mass @ (cp.maximum(paid, wrong[sites[:, 0]]) if maximum else paid)
    return cp.Problem(cp.Minimize(cost), constraints).solve(solver="CLARABEL" if maximum else "HIGHS") / n


def picture(path: Any, image: np.ndarray, contours: Sequence[np.ndarray] = (), points: Any = None) -> None:
    """Save an image of labels with its boundary, and the data as contours or as points (X, y)."""
    from matplotlib.figure import Figure

    figure = Figure((7, 7.5), dpi=110)
    ax, box = figure.subplots(), (-1, 1, -1, 1) if points is None else (-4, 5, -4, 5)
    ax.imshow(image.T, origin="lower", extent=box, cmap="coolwarm", alpha=0.3)
    for values in image, *contours:
        ax.contour(values.T, 1 if values is image else 4, extent=box)
    for label in 0, 1:
        ax.plot(*(points[0][points[1] == label].T if points else ([], [])), ".", label=f"class {label}")
    ax.set(title="the classifier", xlabel="x1", ylabel="x2")
    ax.legend(loc="upper left")
    figure.savefig(path, pil_kwargs={"compress_level": 1})
