"""Both max-flow algorithms against enumeration of all cuts, and against SciPy."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from varsolve.engines import forest, network


@pytest.fixture(autouse=True, params=["library", "compiled"])
def algorithm(request, monkeypatch):
    monkeypatch.setattr(network, "_COMPILED_ARCS", 0 if request.param == "compiled" else np.inf)
    monkeypatch.setattr(forest, "_WORK_PER_CALL", 100)


def random_arcs(rng, n, count, largest):
    """Node n is the source and n + 1 the sink. Arcs may be parallel, opposed or empty."""
    tail = rng.integers(n, size=count)
    head = (tail + rng.integers(1, min(n, 12), size=count)) % n
    kind, flip = rng.integers(6, size=count), rng.random(count) < 0.5
    tail, head = np.where(flip, tail, head), np.where(flip, head, tail)
    tail, head = np.where(kind == 0, n, tail), np.where(kind == 1, n + 1, head)
    return tail.astype(np.int32), head.astype(np.int32), rng.integers(largest, size=count)


def value(solved, arcs, n):
    tail, head, capacity = arcs
    net = np.zeros(n + 2, np.int64)
    np.add.at(net, tail, solved.flow)
    np.add.at(net, head, -solved.flow)
    assert not net[:n].any() and (solved.flow >= 0).all() and (solved.flow <= capacity).all()
    return net[n]


def test_small_graphs_have_the_cuts_that_enumeration_finds():
    rng, n = np.random.default_rng(0), 7
    sides = np.array([(*side, True, False) for side in product([False, True], repeat=n)])
    for count in rng.integers(30, size=300):
        tail, head, capacity = arcs = random_arcs(rng, n, count, rng.choice([3, 2**56]))
        cost = (sides[:, tail] & ~sides[:, head]) @ capacity
        best, solved = sides[cost == cost.min()], network.FlowNetwork(arcs, n, n + 1, n + 2)
        assert value(solved, arcs, n) == cost.min()
        assert np.array_equal(solved.source_side, best.all(axis=0))
        assert np.array_equal(solved.free, best.any(axis=0) & ~best.all(axis=0))
        wanted = np.flatnonzero(solved.free)[:1]
        assert np.array_equal(solved.cut(wanted), best[best[:, wanted].all(axis=1)].all(axis=0))


@pytest.mark.parametrize("seed", range(10))
def test_larger_graphs_have_the_flow_that_scipy_finds(seed):
    n = 2000
    tail, head, capacity = arcs = random_arcs(np.random.default_rng(seed), n, n * (2 + seed), 1000)
    graph = sparse.csr_array((capacity.astype(np.int32), (tail, head)), (n + 2, n + 2))
    assert value(network.FlowNetwork(arcs, n, n + 1, n + 2), arcs, n) == maximum_flow(graph, n, n + 1).flow_value
