"""Every search against whole-number arithmetic, where ties at the threshold are common."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from varsolve import blocks
from varsolve.errors import LimitError
from varsolve.geometry import Ball
from varsolve.limits import Limits
from varsolve.neighbours import Budget, base, find_pairs, greatest_distance, least_distance, nearest, products, search

METRICS = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}


def whole_points(d, n=900):
    """Return two sets near a subspace of few dimensions, as images are."""
    rng = np.random.default_rng(d)
    if d <= 4:
        return rng.integers(-20, 20, (2, n, d)).astype(float)
    return (rng.integers(3, size=(2, n, 8)) @ rng.integers(2, size=(8, d)) + (rng.random((2, n, d)) < 0.03)) * 1.0


def assert_exact(A, B, norm, moved):
    distance = cdist(A, B, METRICS[norm])  # equal whole sums give equal roots
    radii = np.unique(np.quantile(distance[distance > 0], [0.0005, 0.003, 0.01], method="lower"))
    balls = {(radius, closed): Ball(moved(radius), norm, closed) for radius in radii for closed in (False, True)}
    pairs = find_pairs(moved(A), moved(B), list(balls.values()), Budget())
    for (radius, closed), ball in balls.items():
        i, j = pairs.within(ball).ends()
        expected = distance <= radius if closed else distance < radius
        assert np.array_equal(np.sort(i * len(B) + j), np.flatnonzero(expected))


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(
    ("d", "compiled"), [(1, True), (2, True), (3, True), (2, False), (4, False), (100, True), (20, False)]
)
def test_pairs_are_exact_at_the_threshold(d, compiled, norm, monkeypatch):
    monkeypatch.setattr(search, "SMALL", 0)
    monkeypatch.setattr(search, "suits_tree", lambda B, _: d <= 4)
    if compiled:
        monkeypatch.setattr(search, "_WORTH_COMPILING", 0)
        monkeypatch.setattr(base, "_WORTH_COMPILING", 0)
        monkeypatch.setattr(products, "_WORTH_COMPILING", 0)
    assert_exact(*whole_points(d, 600), norm, lambda X: X / 255)


@pytest.mark.parametrize("d", [2, 20, 200])
@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_far_clusters_and_outliers_change_nothing(d, scale, monkeypatch):
    monkeypatch.setattr(search, "_WORTH_COMPILING", 0)
    A, B = whole_points(d, 800) + 2.0**20
    for X in A, B:
        X[:40] += 2.0**23
        X[40:43] = 1e30 * np.array([[1], [2], [-1]])
    unit = 2.0 ** np.round(np.log2(scale))
    distance = cdist(A, B)
    radius = np.quantile(distance[distance > 0], 0.003, method="lower")
    for closed in False, True:
        i, j = find_pairs(A * unit, B * unit, [Ball(radius * unit, 2, closed)], Budget()).graph.ends()
        assert np.array_equal(
            np.sort(i * len(B) + j), np.flatnonzero(distance <= radius if closed else distance < radius)
        )


def test_threads_find_the_same_pairs_and_leave_blas_as_it_was(monkeypatch):
    monkeypatch.setattr(products, "BLOCK", 2**12)
    monkeypatch.setattr(blocks, "CACHE", 2**9)
    A, B = whole_points(100, 700)
    with threadpool_limits(3, "blas"):
        before = threadpool_info()
        assert_exact(A, B, 2, lambda X: X / 255)
        with pytest.raises(LimitError) as refusal:  # whose traceback keeps the search's frames
            find_pairs(A, B, [Ball(1e3)], Budget(Limits(1e6)))
        assert threadpool_info() == before
        assert "GB" in str(refusal.value)


def test_a_sketch_is_used_and_brackets_the_distances():
    A, B = whole_points(200)
    a, b = (products.Rounded.of(X, products.centre_of(B), 3.0) for X in (A, B))
    basis, squares = products._basis(a, b, np.ones(1), [16, 32, 64], 0)[0], cdist(A, B, "sqeuclidean") / 9
    rough_a, rough_b = a.sketched(a.x @ basis), b.sketched(b.x @ basis)
    bounds = rough_a.lower_bounds(rough_b)
    count, j, low, high = products._brackets(rough_a, rough_b, bounds, bounds <= 1, sketches=True)
    listed = squares[np.repeat(np.arange(len(A)), count), j]
    assert (listed <= 1).sum() == (squares <= 1).sum() > 0
    assert ((low <= listed) & (listed <= high)).all()
    assert (abs(a.lower_bounds(b) + a.error[:, None] + b.error - squares) <= a.error[:, None] + b.error).all()


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(("d", "k"), [(2, 1), (4, 3), (50, 1), (50, 4)])
def test_the_nearest_points_and_the_range(d, k, norm):
    A, B = whole_points(d)
    A[:100] += 1e9
    B[:100] += 1e9
    distance = cdist(A, B, METRICS[norm])
    assert np.array_equal(np.take_along_axis(distance, nearest(A, B, k, norm), 1), np.sort(distance)[:, :k])
    assert [f(A, B + 0.5, norm) for f in (least_distance, greatest_distance)] == pytest.approx(
        np.quantile(cdist(A, B + 0.5, METRICS[norm]), [0, 1])
    )
