"""Answers that owe nothing to varsolve: closed forms, enumeration, a plain max-flow and quadrature."""

import math
from collections import defaultdict
from itertools import pairwise, product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

LENS = (2 * math.acos(0.9) - 1.8 * math.sqrt(0.19)) / math.pi  # the share that unit discs 1.8 apart have in common


def cvar(p):
    return lambda t: np.minimum(t / p, 1)


def positive(t):
    return (t > 0) * 1.0


# Each entry holds the arguments of `solve`, and the same Ψ written out.
PSIS = {
    "cvar-tiny": ({"p": 1e-12}, cvar(1e-12)),
    "cvar-0.05": ({"p": 0.05}, cvar(0.05)),
    "cvar-0.4": ({"p": 0.4}, cvar(0.4)),
    "cvar-3": ({"p": 3}, cvar(3)),
    "linear": ({"psi": "linear"}, lambda t: t),
    "ess-sup": ({"psi": "ess-sup"}, positive),
    "adversarial": ({"psi": "adversarial"}, positive),
    "knots": ({"psi": [(0, 0), (0.25, 0.5), (1, 0.875)]}, lambda t: np.minimum(2 * t, 0.375 + t / 2)),
    "jump": ({"psi": [(0, 0), (0, 0.3), (0.5, 0.9), (1, 0.9)]}, lambda t: (t > 0) * np.minimum(0.3 + 1.2 * t, 0.9)),
    "smooth": ({"psi": np.sqrt}, np.sqrt),
}


def normal(mean, std):
    """Return the density of N(mean, std² I), as a function of points (n, d)."""
    return lambda x: (np.exp(-(((x - mean) / std) ** 2) / 2) / (std * math.sqrt(2 * math.pi))).prod(axis=1)


def normal_tail(z):
    return math.erfc(z / math.sqrt(2)) / 2


def random_space(seed, points=7, sites=8):
    """Return K, site, w0 and w1, with zeros in K, sites that points share and points that carry both classes."""
    rng = np.random.default_rng(seed)
    K = rng.random((points, sites)) ** 4 * (rng.random((points, sites)) < 0.4)
    K[np.arange(points), rng.integers(sites, size=points)] += 0.5
    w = rng.random((2, points)) * (rng.random((2, points)) < 0.6)
    w[0, 0] = w[1, 1] = 1
    w /= w.sum(axis=1, keepdims=True)  # equal priors keep a constant from always being best
    return K / K.sum(axis=1, keepdims=True), rng.integers(sites, size=points), *(w / 2)


def risk(space, a, psi, modified):
    """Return [G] (7) or (8) for each classifier along the last axis of `a`; for a soft one, (31) or (30)."""
    K, site, w0, w1 = space
    loss0, loss1 = psi(a @ K.T), psi((1 - a) @ K.T)
    if modified:
        own = a[..., site]
        loss0, loss1 = own + (1 - own) * loss0, 1 - own + own * loss1
    return (loss0 @ w0 + loss1 @ w1) / (w0.sum() + w1.sum())


def enumerated(space, psi, modified):
    """Return the least risk among all hard classifiers."""
    return risk(space, np.array(list(product([0.0, 1.0], repeat=space[0].shape[1]))), psi, modified).min()


def least_cover(X, y, weights, eps, norm):
    """Return the least mass to give up so that no two balls of opposite classes overlap, by enumeration."""
    i, j = np.nonzero((np.linalg.norm(X[:, None] - X, norm, axis=-1) < 2 * eps) & (y[:, None] < y))
    given_up = np.array(list(product([False, True], repeat=len(X))))
    return (given_up[(given_up[:, i] | given_up[:, j]).all(axis=1)] @ weights).min() / weights.sum()


def faces(x, y, weights, eps):
    """Return the exact finite space of atoms on a line: its sites are the atoms, then the gaps between balls' ends."""
    ends = np.sort(np.r_[x - eps, x + eps])
    K = (abs((ends[1:] + ends[:-1]) / 2 - x[:, None]) < eps) * np.diff(ends) / (2 * eps)
    return np.c_[np.zeros((len(x), len(x))), K], np.arange(len(x)), weights * (y == 0), weights * (y == 1)


def square_mesh(rho0, rho1, k):
    """Return the finite space of a 2-D mesh under the ℓ∞ ball of k cells, whose edge halves the outer cells."""
    n, side = len(rho0), np.r_[0.5, np.ones(2 * k - 1), 0.5] / (2 * k)
    line = sparse.diags_array(list(side), offsets=range(2 * k + 1), shape=(n, n + 2 * k))
    site = np.arange((n + 2 * k) ** 2).reshape(n + 2 * k, -1)[k:-k, k:-k]
    return sparse.csr_array(sparse.kron(line, line)), site.ravel(), rho0.ravel(), rho1.ravel()


def max_flow(space, p, modified):
    """Return the optimum under min(t/p, 1) by SciPy's max-flow, for whole masses and K/p in multiples of 1/1280."""
    K, site, w0, w1 = space
    (n, m), unit = K.shape, 1280
    total = unit * (w0.sum() + w1.sum())
    assert total < 2**30  # SciPy counts in 32 bits
    C = (sparse.csr_array(K) / p).minimum(1)
    if modified:
        C = C.maximum(sparse.csr_array((np.ones(n), (np.arange(n), site)), (n, m)))
    C = C.tocoo()
    ones, zeros, source, sink = m + np.arange(n), m + n + np.arange(n), m + 2 * n, m + 2 * n + 1
    tail = np.r_[np.full(n, source), ones[C.row], C.col, zeros].astype(np.int32)
    head = np.r_[ones, C.col, zeros[C.row], np.full(n, sink)].astype(np.int32)
    capacity = np.rint(unit * np.r_[w1, w1[C.row] * C.data, w0[C.row] * C.data, w0]).astype(np.int32)
    return maximum_flow(sparse.csr_array((capacity, (tail, head)), (sink + 1,) * 2), source, sink).flow_value / total


def ball_nodes(d, norm, count, seed=0):
    """Return a jittered lattice of about `count` points that fills the unit ball evenly."""
    side = round(count ** (1 / d))
    corner = np.indices([side] * d).reshape(d, -1).T
    z = (corner + np.random.default_rng(seed).random(corner.shape)) * 2 / side - 1
    return z[np.linalg.norm(z, norm, axis=1) < 1]


def real_risk(predict, X, y, weights, perturbations, psi):
    """Return the modified risk of `predict` on weighted points, by quadrature over the given perturbations."""
    wrong = predict((X[:, None] + perturbations).reshape(-1, X.shape[1])).reshape(len(X), -1) != y[:, None]
    return np.average(np.where(predict(X) != y, 1, psi(wrong.mean(axis=1))), weights=weights)


def exact_cut(space, terms, modified):
    """Return the optimum under Ψ = Σ c·min(t/p, 1), by Dinic's max-flow in Python's unbounded integers."""
    K, site, *w = space
    room, total = defaultdict(dict), sum(mass.sum() for mass in w)
    terms = [*terms, (modified * max(1 - sum(c for c, _ in terms), 0), np.inf)]
    for label, i, (k, (c, p)) in product(range(2), range(len(K)), enumerate(terms)):
        if mass := w[label][i] / total * c:
            share = np.minimum(K[i], p) / p if p else positive(K[i])
            share[site[i]] = max(share[site[i]], modified)
            arcs = [((label, i, k), j, share[j]) for j in np.flatnonzero(share).tolist()]
            for a, b, part in [("source" if label else "sink", (label, i, k), 1), *arcs]:
                a, b = (a, b) if label else (b, a)
                room[a][b], room[b][a] = int(mass * part * 2.0**200), 0

    def push(node, most):
        while node != "sink" and ahead[node]:
            after = ahead[node][-1]
            if room[node][after] and (sent := push(after, min(most, room[node][after]))):
                room[node][after] -= sent
                room[after][node] += sent
                return sent
            ahead[node].pop()
        return most * (node == "sink")

    while True:
        depth, queue = {"source": 0}, ["source"]
        for a in queue:
            queue += (new := [b for b, left in room[a].items() if left and b not in depth])
            depth |= dict.fromkeys(new, depth[a] + 1)
        if "sink" not in depth:
            return sum(room["sink"].values()) / 2**200
        ahead = {a: [b for b in room[a] if depth.get(b) == depth[a] + 1] for a in queue}
        while push("source", 2**201):
            pass


def layered_losses(K, own, cost, psi):
    """Return ∫ (a row's 0-1 loss if the sites that `cost` more than s are wrong) ds; `own` sites count whole."""
    levels, total = np.unique(np.r_[0, cost]), np.zeros(len(K))
    for low, high in pairwise(levels):
        lost = psi(np.minimum(K @ (cost > low), 1))
        lost = lost if own is None else np.where(cost[own] > low, 1, lost)
        total += np.where(lost > 0, high - low, 0) * lost
    return total
