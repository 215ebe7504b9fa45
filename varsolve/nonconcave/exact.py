"""Small problems under any Ψ: trying every classifier, and a mixed-integer programme."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from varsolve.errors import LimitError
from varsolve.nonconcave.conflicts import homes, pairs_above
from varsolve.objective import Discrete, Objective
from varsolve.outcome import Bound

_MAX_TRIALS = 5e7  # classifiers × points
_BLOCK = 2**12
_COST_SCALE = 1e4  # costs far above the solver's absolute tolerances
_STAIRS = 16
# The weights of the programme, its yes-or-no choices, and its weights times the nodes of its search.
_BY_DEFAULT, _ON_REQUEST = (10_000, 400, 5e5), (200_000, 10_000, 1e8)


def _contested(problem: Discrete, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """Return the sites that both classes reach, and labels that are best on all others."""
    reach = problem.mass * objective.counts_own_site
    for rows in problem.rows:
        reach[rows.label] += rows.scatter(np.ones(1))
    return np.flatnonzero(reach.all(axis=0)), reach[1] > 0


def enumerate_all(problem: Discrete, objective: Objective) -> tuple[Bound, np.ndarray] | None:
    """Return the least risk and its classifier, or None if there are too many to try."""
    sites, labels = _contested(problem, objective)
    if 2.0 ** min(len(sites), 99) * sum(np.count_nonzero(rows.mass) for rows in problem.rows) > _MAX_TRIALS:
        return None
    blocks = [rows.stored() for rows in problem.stored.rows]
    parts = [
        (rows, rows.matrix[:, sites], objective.counts_own_site * homes(rows, problem.n_sites)[:, sites])
        for rows in blocks
    ]
    least = np.inf
    for first in range(0, 2 ** len(sites), _BLOCK):
        trials = np.arange(first, min(first + _BLOCK, 2 ** len(sites))) >> np.arange(len(sites))[:, None] & 1
        risks = np.zeros(trials.shape[1])
        for rows, K, home in parts:
            error = home @ rows.wrong(trials)
            risks += rows.mass @ (error + (1 - error) * objective.psi(np.minimum(K @ rows.wrong(trials), 1)))
        if risks.min() < least:
            least, labels[sites] = risks.min(), trials[:, risks.argmin()]
    return Bound(float(least), "enumeration"), labels


def branch_and_bound(
    problem: Discrete, objective: Objective, *, whole: bool, insist: bool
) -> tuple[Bound, np.ndarray, list[np.ndarray]] | None:
    """Return a bound, a classifier, and which rows of `problem.stored` it keeps; None if the problem is too large.

    Minimise Σ mass·c·z over z in {0, 1}, where t ≤ τ + (1 − τ)·z for each stair (c, τ) of Ψ. Sites that need not be
    labelled `whole` take any share of each label. With `insist` the limits are higher, and passing them is an error.
    """
    max_weights, max_choices, max_work = _ON_REQUEST if insist else _BY_DEFAULT
    sites, labels = _contested(problem, objective)
    stairs, own = objective.psi.stairs(_STAIRS), objective.counts_own_site
    small = (
        bool(len(sites) and stairs) and (not whole or len(sites) <= max_choices) and problem.arcs <= 100 * max_weights
    )
    if small:
        blocks = [rows.stored() for rows in problem.stored.rows]
        K = sparse.vstack([rows.matrix for rows in blocks], "csr")[:, sites]
        home = sparse.vstack([homes(rows, problem.n_sites) for rows in blocks], "csr")[:, sites]
        group = np.arange(len(sites)) if whole else _proportional(K, own * home)
        merge = sparse.csr_array((np.ones(len(sites)), (np.arange(len(sites)), group)))
        K, home, reach = K @ merge, own * home @ merge, K.sum(axis=1)
        at_stake = [np.flatnonzero((reach > tau) | (home.sum(axis=1) > 0)) for _, tau in stairs]
        small = K.nnz * len(stairs) <= max_weights and sum(map(len, at_stake)) <= max_choices
    if not small:
        if insist and len(sites):
            raise LimitError("this problem is too large for method 'cvxpy'; use a coarser mesh, or method 'auto'")
        return None

    import cvxpy as cp

    mass = np.concatenate([rows.mass for rows in blocks])
    label = np.concatenate([np.full(len(rows.mass), rows.label) for rows in blocks])
    u = cp.Variable(K.shape[1], integer=whole, bounds=[0, 1])
    t, error = (cp.multiply(1 - 2 * label, A @ u) + label * A.sum(axis=1) for A in (K, home))
    bottom = float(objective.psi(np.zeros(1))[0])
    losses, constraints = (1 - bottom - sum(c for c, _ in stairs)) * error, []
    for (c, tau), i in zip(stairs, at_stake, strict=True):
        if len(i):
            z, unit = cp.Variable(len(i), boolean=True), max(tau, 1e-4)
            constraints += [t[i] / unit <= (tau + cp.multiply(np.maximum(reach[i] - tau, 0), z)) / unit, error[i] <= z]
            constraints += _pair_cuts(K[i], label[i], tau, z)
            losses += c * sparse.csr_array((np.ones(len(i)), (i, np.arange(len(i)))), (len(mass), len(i))) @ z
    if not constraints:
        return None
    # The constant goes into a variable, since the solver's bound leaves constants out.
    risk = cp.Variable()
    programme = cp.Problem(cp.Minimize(risk), [*constraints, risk >= _COST_SCALE * mass @ losses])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # at the limit of nodes
        programme.solve(solver="HIGHS", mip_rel_gap=0, mip_max_nodes=int(max_work / max(K.nnz * len(stairs), 100)))
    if u.value is None:
        return None
    soft = labels.astype(float)
    soft[sites] = np.clip(np.rint(u.value) if whole else u.value, 0, 1)[group]
    value = bottom + programme.solver_stats.extra_stats.mip_dual_bound / _COST_SCALE
    return Bound(value, "branch and bound"), soft, np.split(losses.value < 0.5, [len(blocks[0].mass)])


def _pair_cuts(K: sparse.csr_array, label: np.ndarray, tau: float, z: Any) -> list[Any]:
    """Return the constraints that one point of each conflicting pair is lost, which tighten the relaxations."""
    zeros, ones = (np.flatnonzero(label == k) for k in (0, 1))
    i, k = pairs_above(K[zeros], K[ones], tau).nonzero() if len(zeros) and len(ones) else ([], [])
    return [z[zeros[i]] + z[ones[k]] >= 1] if len(i) else []


def _proportional(K: sparse.csr_array, home: sparse.csr_array) -> np.ndarray:
    """Number the sites so that those whose columns are multiples of each other share a number, and so one label."""
    columns = sparse.vstack([K, home], "csc")
    numbers: dict[bytes, int] = {}
    indices, weights = (np.split(values, columns.indptr[1:-1]) for values in (columns.indices, columns.data))
    keys = (i.tobytes() + (w / w.max(initial=1e-300)).tobytes() for i, w in zip(indices, weights, strict=True))
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
