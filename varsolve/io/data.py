"""Data files, which are tables or .npz arrays: as a problem, as its test rows, and as inputs to label."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from varsolve import checks
from varsolve.archives import read_npz
from varsolve.errors import InputError, concerning
from varsolve.origin import Origin
from varsolve.problem import Problem

if TYPE_CHECKING:
    from varsolve.tables.table import Table

DIALECT = ("delimiter", "decimal")
_COLUMNS = ("features", "label_column", "weight_column")
CHOICES = (*_COLUMNS, "classes", "standardize", *DIALECT)
_POINTS, _CELLS = ("X", "y", "weights"), ("rho0", "rho1", "bounds")


def load_data(path: Path, max_memory: float | None = None, **options: Any) -> Problem:
    """Return the problem in a data file. The options are the perturbation and the `CHOICES`."""
    if "eps" not in options:
        raise InputError(f"{path.name}: eps is needed (--eps), in the units of the data")
    if not is_npz(path):
        return Problem.from_csv(path, max_memory=max_memory, **options)
    content = _read_arrays(path, "train", max_memory)
    with concerning(path.name):
        refuse_unused(options, (*_COLUMNS, *DIALECT), "an .npz, which has no columns")
        if content.keys().isdisjoint(_CELLS):
            checks.keys(content, _POINTS + _CELLS, _POINTS[:2])
            return replace(Problem.from_points(**content, **options), name=path.stem)
        checks.keys(content, _POINTS + _CELLS, _CELLS)
        if not content.keys().isdisjoint(_POINTS):
            raise InputError("an .npz holds either X, y and weights, or rho0, rho1 and bounds, not both")
        refuse_unused(options, ["standardize"], "densities")
        return replace(Problem.from_densities(**content, **options), name=path.stem)


def load_test(problem: Problem, path: Path, max_memory: float | None = None, **dialect: Any) -> Problem:
    """Return the problem of a file's rows, with the columns, classes and coordinates of `problem`."""
    content = _read_arrays(path, "test", max_memory) if is_npz(path) else {"X": _read_table(path, max_memory, dialect)}
    with concerning(path.name):
        checks.keys(content, _POINTS, _POINTS[:2] if is_npz(path) else ())
        return replace(problem.with_rows(**content), name=path.stem)


def load_inputs(
    path: Path, origin: Origin | None, max_memory: float | None = None, features: Any = None, **dialect: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of a file's rows and their inputs (n, d), with NaN in the gaps.

    A table's columns are `features`, or else those that `origin` names, or else all of them.
    """
    if is_npz(path):
        content = _read_arrays(path, "test", max_memory)
        with concerning(path.name):
            refuse_unused(dialect | {"features": features}, CHOICES, "an .npz, which has no columns")
            checks.keys(content, _POINTS, ["X"])
            if (X := content["X"]).ndim == 0 or X.size == 0 or X.dtype.kind not in "biuf":
                raise InputError("X must hold a row of real numbers for each point")
        return np.arange(len(X)), X.reshape(len(X), -1)
    table = _read_table(path, max_memory, dialect)
    with concerning(path.name):
        if features is not None:
            return table.rows, table.numbers([table.find(key) for key in features])
        if origin and origin.features:
            return table.rows, table.numbers(origin.find(table, origin.features))
        return table.rows, table.numbers(range(len(table.columns)))


def is_npz(path: Path) -> bool:
    """Whether a data file holds arrays. Any other is a table."""
    return path.suffix.lower() == ".npz"


def refuse_unused(options: dict[str, Any], keys: Collection[str], source: str) -> None:
    """Refuse any of these options that is given, since it has no effect on the source."""
    for key in keys:
        if options.get(key) is not None:
            raise InputError(f"--{key.replace('_', '-')} has no effect on {source}")


def _read_table(path: Path, max_memory: float | None, dialect: dict[str, Any]) -> "Table":
    from varsolve.tables.reading import read_table  # loads CleverCSV

    return read_table(path, max_memory=max_memory, **dialect)


def _read_arrays(path: Path, part: str, max_memory: float | None) -> dict[str, Any]:
    """Return the arrays of the part "train" or "test", as in x_train and x_test. A file with one part gives that."""
    parts: dict[str, dict[str, Any]] = {"train": {}, "test": {}}
    for stored, array in read_npz(path, max_memory, itemsize=8).items():
        name = stored.lower().removesuffix("_train").removesuffix("_test").replace("x", "X")
        name = name if name in _POINTS + _CELLS else stored
        if parts["test" if stored.lower().endswith("_test") else "train"].setdefault(name, array) is not array:
            raise InputError(f"{path.name} holds {name} twice, once as {stored}")
    return parts[part] or parts["train"] or parts["test"]
