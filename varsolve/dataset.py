"""Labelled rows in the user's units: choosing their columns and classes, splitting and standardising them."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.atoms import Atoms
from varsolve.errors import InputError
from varsolve.labels import GAP, OTHER, assign, encoded
from varsolve.origin import Origin, is_table
from varsolve.tables.table import Table

_FEW_FEATURES = 32  # more than this without names are likely pixels, whose spreads may well differ


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs `X` (n, d) in raw units, each with its label, 0 or 1, and a positive weight. X may be the user's own."""

    X: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    classes: tuple[Any, Any]
    origin: Origin

    @classmethod
    def of(
        cls, X: Any, y: Any, weights: Any, features: Any = None, classes: Any = None, both: bool = True
    ) -> "Dataset":
        """Return the rows of two classes, from an array or a table. Without `both`, one of them may have none."""
        if is_table(X):
            table = Table.of(X)
            y, weights = table.place(y), table.place(weights)
            y = len(table.columns) - 1 if y is None else y
            if features is not None:
                features = [table.find(key) for key in ([features] if np.isscalar(features) else features)]
            return _from_table(table, features, y, weights, classes, both)
        if features is not None:
            raise InputError("features chooses among the columns of a table, but X is an array")
        X = checks.coordinates(X, "X")
        if X.ndim == 0 or X.size == 0:
            raise InputError("X holds no points")
        codes, names = encoded(y, len(X))
        kinds, pair, others = assign(names, classes, "y", both)
        origin = Origin(X.shape[1:], np.arange(len(X)), other_classes=checks.listed(others, most=3))
        return cls(X.reshape(len(X), -1), kinds[codes], _weights(weights, len(X)), pair, origin)._sifted()

    @classmethod
    def like(cls, origin: Origin, classes: tuple[Any, Any], X: Any, y: Any, weights: Any) -> "Dataset":
        """Return other rows with the columns, coordinates and classes of those that came from `origin`."""
        if is_table(X) and origin.features:
            table = Table.of(X)
            y, weights = (
                origin.find(table, [name])[0] if key is None and name else table.place(key)
                for key, name in ((y, origin.label), (weights, origin.weight))
            )
            new = _from_table(table, origin.find(table, origin.features), y, weights, classes, both=False)
        else:
            new = cls.of(X, y, weights, None, classes, both=False)
        if new.X.shape[1] != origin.dimension:
            raise InputError(f"the points have {new.X.shape[1]} coordinates, but the problem has {origin.dimension}")
        if new.origin.others and not origin.others:
            raise InputError(f"the label {new.origin.other_classes} is not one of the classes {checks.listed(classes)}")
        mapped = replace(new.origin, shape=origin.shape, centre=origin.centre, scale=origin.scale)
        return replace(new, classes=classes, origin=mapped)

    def fitted(self, standardize: bool) -> "Dataset":
        """Return these rows with their spread measured and, if asked for, standardised by it."""
        origin = self.origin
        if not (standardize or (origin.dimension > 1 and (origin.features or origin.dimension <= _FEW_FEATURES))):
            return self
        share = self.weights / self.weights.sum()
        # From the first row, so that a constant column has a spread of exactly 0; by columns, for long inner loops.
        offset = np.subtract(self.X.T, self.X[:1].T, dtype=float, order="C")
        mean = offset @ share
        offset -= mean[:, None]
        spread = np.sqrt(np.square(offset, out=offset) @ share)
        if standardize:
            origin = replace(origin, centre=self.X[0] + mean, scale=np.where(spread > 0, spread, 1.0))
        return Dataset(self.X, self.labels, self.weights, self.classes, replace(origin, spread=spread))

    def split(self, fraction: float, seed: int) -> tuple["Dataset", "Dataset"]:
        """Return the rows to fit and the rows to test on, which are a random `fraction` of each class."""
        if checks.number(fraction, "the test fraction") >= 1:
            raise InputError(f"the test fraction must be below 1, not {fraction:g}")
        if (seed := checks.count(seed, "seed", zero=True)) >= 2**32:
            raise InputError(f"seed must be below {2**32}")
        order = np.random.RandomState(seed).permutation(len(self.X))  # this stream is the same in every NumPy
        held = np.zeros(len(order), bool)
        for label in 0, 1:
            members = order[self.labels[order] == label]
            held[members[: min(round(fraction * len(members)), len(members) - 1)]] = True
        if not held.any():
            raise InputError(f"a test fraction of {fraction:g} holds out none of the {len(held):,} rows")
        fit = self._subset(~held, replace(self.origin, held_out=self.origin.held_out + int(held.sum())))
        fit = fit.fitted(self.origin.scale is not None)
        origin = replace(fit.origin, dropped=fit.origin.dropped[:0], others=0, weightless=0, held_out=0)
        return fit, self._subset(held, origin)

    def atoms(self) -> Atoms:
        """Return the distinct points, in the problem's coordinates, with their masses."""
        return Atoms.merged(self.origin.standardised(self.X), (self.labels == [[0], [1]]) * self.weights)

    def _subset(self, rows: np.ndarray, origin: Origin) -> "Dataset":
        kept = np.flatnonzero(rows)
        origin = replace(origin, rows=self.origin.rows[kept])
        return Dataset(self.X[kept], self.labels[kept], self.weights[kept], self.classes, origin)

    def _sifted(self) -> "Dataset":
        """Return only the rows that count, if `labels` also has `OTHER` and `GAP`, and note what became of the rest."""
        if (used := (self.labels < OTHER) & (self.weights > 0)).all():
            return self
        counts = np.bincount(self.labels, minlength=GAP + 1)
        if not counts[:OTHER].any():
            raise InputError("no row is left: every one has a gap in the chosen columns")
        origin = replace(
            self.origin,
            dropped=self.origin.rows[self.labels == GAP],
            others=int(counts[OTHER]),
            weightless=int(counts[:OTHER].sum() - np.count_nonzero(used)),
        )
        checks.total(self.weights[used])
        return self._subset(used, origin)


def _weights(weights: Any, n: int) -> np.ndarray:
    if weights is None:
        return np.ones(n)
    if (weights := checks.masses(weights, "weights")).shape != (n,):
        raise InputError(f"weights must have one entry for each of the {n} points, not shape {weights.shape}")
    checks.total(weights)
    return weights


def _from_table(table: Table, features: list[int] | None, y: Any, weights: Any, classes: Any, both: bool) -> Dataset:
    """Return the rows without gaps. `y` and `weights` are each a column's position from 0, or the values."""
    names, notes = table.names, list(table.notes)
    label, weight = (key if isinstance(key, int) else None for key in (y, weights))
    taken = [k for k in (label, weight) if k is not None]
    if not len(table.rows):
        raise InputError("the table has no rows")
    if len(names) == 1 and label is not None:
        raise InputError("the table has one column, and needs a feature and a label; is --delimiter needed?")
    codes, labels, read = table.labels(table.aligned(y, "y") if label is None else table.columns[label], classes)
    kinds, pair, others = assign(labels, classes, "y" if label is None else f"the label column {names[label]!r}", both)
    notes += read
    if features is None:
        features, left_out = table.features((k for k in range(len(names)) if k not in taken), label is None)
        if not features:
            raise InputError(f"no column looks like a feature: {checks.listed(left_out, str)}; name them in --features")
        if left_out:
            notes.append(f"Not taken as features: {checks.listed(left_out, str)}.")
            if label is None:  # X was meant to hold only features
                warnings.warn(notes[-1], stacklevel=4)
    table.require_distinct(features, taken)
    X, kinds = table.numbers(features), kinds[codes]
    gaps = np.isnan(X)
    if (empty := gaps.all(axis=0)).any():
        raise InputError(f"the column {names[features[empty.argmax()]]!r} is empty")
    gap = gaps.any(axis=1)
    if weight is not None:
        weights = table.numbers([weight])[:, 0]
        gap |= np.isnan(weights)
        weights = checks.masses(np.nan_to_num(weights), f"the weight column {names[weight]!r}")
    elif weights is not None:
        weights = table.aligned(weights, "weights")
    kinds[gap & (kinds < OTHER)] = GAP
    origin = Origin(
        (len(features),),
        table.rows,
        other_classes=checks.listed(others, most=3),
        columns=tuple(names),
        header=table.header is not None,
        features=tuple(names[k] for k in features),
        label=None if label is None else names[label],
        weight=None if weight is None else names[weight],
        notes=tuple(notes),
    )
    sample = Dataset(X, kinds, _weights(weights, len(X)), pair, origin)._sifted()
    checks.coordinates(sample.X, "a feature")
    return sample
