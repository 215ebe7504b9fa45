"""Four ordinary classifiers in plain SciPy. Each takes points and labels 0 or 1, and returns a rule for new points."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize, special
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

Rule = Callable[[np.ndarray], np.ndarray]


def linear(X: np.ndarray, y: np.ndarray) -> Rule:
    """Return the least-squares hyperplane."""
    w = np.linalg.lstsq(_with_ones(X), 2.0 * y - 1)[0]
    return lambda x: _with_ones(x) @ w > 0


def neighbours(X: np.ndarray, y: np.ndarray) -> Rule:
    """Return the vote of the 5 nearest points."""
    tree = KDTree(X)
    return lambda x: y[tree.query(x, 5)[1]].mean(axis=1) > 0.5


def kernel(X: np.ndarray, y: np.ndarray) -> Rule:
    """Return the ridge regression with a Gaussian kernel."""

    def gram(x: np.ndarray) -> np.ndarray:
        return np.exp(-2 * cdist(x, X, "sqeuclidean"))

    w = linalg.solve(gram(X) + 0.1 * np.eye(len(X)), 2.0 * y - 1, assume_a="pos")
    return lambda x: np.concatenate([gram(block) @ w > 0 for block in np.array_split(x, 1 + len(x) // 1000)])


def network(X: np.ndarray, y: np.ndarray, width: int = 12) -> Rule:
    """Return a network with one layer of tanh units, fitted to the logistic loss with weight decay."""
    inputs, sign, decay = _with_ones(X), 2.0 * y - 1, 1e-4

    def layers(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return theta[width:].reshape(-1, width), theta[:width]

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        first, second = layers(theta)
        hidden = np.tanh(inputs @ first)
        margin = sign * (hidden @ second)
        slope = -sign * special.expit(-margin) / len(X)
        gradient = np.r_[slope @ hidden, (inputs.T @ (np.outer(slope, second) * (1 - hidden**2))).ravel()]
        return np.logaddexp(0, -margin).mean() + decay * theta @ theta / 2, gradient + decay * theta

    start = np.random.default_rng(0).normal(size=width * (inputs.shape[1] + 1))
    first, second = layers(optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x)
    return lambda x: np.tanh(_with_ones(x) @ first) @ second > 0


def _with_ones(X: np.ndarray) -> np.ndarray:
    return np.c_[X, np.ones(len(X))]
