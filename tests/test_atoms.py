"""Merging repeated points."""

import numpy as np
import pytest

from varsolve.atoms import Atoms


@pytest.mark.parametrize("d", [1, 2, 3, 4, 50])
@pytest.mark.parametrize("first_column", [1, 1e30])  # a huge one makes distinct rows share their key
def test_merging_agrees_with_numpy_in_any_order_of_the_rows(d, first_column):
    rng = np.random.default_rng(d)
    X = rng.choice([-1.5, -0.0, 0.0, 2.0], (40, d))[rng.integers(40, size=200)] * np.r_[first_column, np.ones(d - 1)]
    mass = rng.integers(2, size=(2, 200)).astype(float)
    atoms, kept = Atoms.merged(X, mass), mass.any(axis=0)
    distinct = np.unique(X[kept] + 0.0, axis=0)
    assert np.array_equal(atoms.points if d <= 3 else np.unique(atoms.points, axis=0), distinct)
    assert len(atoms.points) == len(distinct)
    assert np.array_equal(atoms.points[atoms.index[kept]], X[kept])
    assert (atoms.index[~kept] == -1).all()
    assert np.array_equal(atoms.mass, [np.bincount(atoms.index[kept], w[kept]) for w in mass])
    assert np.array_equal(Atoms.merged(np.asfortranarray(X[::-1]), mass[:, ::-1]).points, atoms.points)


def test_a_repeated_image_is_merged_though_alone_in_its_block():
    X = np.random.default_rng(0).integers(256, size=(6, 12_288)) / 255
    X[5] = X[0]
    atoms = Atoms.merged(X, np.ones((2, 6)))
    assert len(atoms.points) == 5 and atoms.index[0] == atoms.index[5]
