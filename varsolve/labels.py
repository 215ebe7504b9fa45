"""From users' labels to class 0 and class 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError
from varsolve.tables import cells

OTHER, GAP = 2, 3  # what a row is, if it is of neither class


def class_pair(classes: Any) -> tuple[Any, Any]:
    """Return two different names, as plain Python values."""
    names = np.asarray(classes, dtype=object)
    if names.shape != (2,) or not all(map(np.isscalar, names)) or names[0] == names[1]:
        raise InputError(f"classes must be two different names, not {checks.shown(classes)}")
    first, second = (name.item() if isinstance(name, np.generic) else name for name in names)
    return first, second


def encoded(y: Any, n: int) -> tuple[np.ndarray, list[Any]]:
    """Return a code for each of n labels, and the label of each code."""
    try:
        y = np.asarray(y)
        y = y[:, 0] if y.shape == (n, 1) else y
        y = np.char.decode(y, errors="replace") if y.dtype.kind == "S" else y
        if y.dtype != object:
            distinct, codes = np.unique(y, return_inverse=True)
            names = distinct.tolist()
        else:
            known: dict[Any, int] = {}
            codes, names = np.array([known.setdefault(label, len(known)) for label in y.flat], int), list(known)
    except (TypeError, ValueError):
        raise InputError("y must hold one label for each point") from None
    if y.shape != (n,):
        raise InputError(f"y must have one entry for each of the {n} points, not shape {y.shape}")
    if any(name is None or str(name == name) != "True" for name in names):
        raise InputError("y contains NaN or None")
    return codes, names


def assign(names: Sequence[Any], classes: Any, what: str) -> tuple[np.ndarray, tuple[Any, Any]]:
    """Return 0, 1, `OTHER` or `GAP` for each distinct label, and the two classes. None is a gap.

    By default the classes are the labels, sorted. A class may be asked for as it is typed: "3" for 3, or in another
    letter case. One that no row has is allowed only if no row is left out for it.
    """
    found = sorted({name for name in names if name is not None}, key=_order)
    if classes is None:
        if len(found) > 2:
            remedy = (
                "choose two with classes" if what == "y" else "choose two with --classes, or another --label-column"
            )
            raise InputError(f"{what} must hold two classes, but has {len(found):,}: {checks.listed(found)}; {remedy}")
        lone = (0, 1) if set(found) <= {0, 1} else (found[0], f"not {found[0]}")
        first, second = class_pair(found if len(found) == 2 else lone)
    else:
        first, second = class_pair([_spelled(name, found) for name in class_pair(classes)])
    if others := [name for name in found if name not in (first, second)]:
        for name in first, second:
            if name not in found:
                raise checks.unknown(name, [str(name) for name in found], "class")
            twins = [other for other in others if _folded(other) == _folded(name)]
            if twins and _folded(first) != _folded(second):
                raise InputError(f"{what} has both {name!r} and {twins[0]!r}; spell them alike, or clearly apart")
    kinds = {first: 0, second: 1, None: GAP}
    return np.array([kinds.get(name, OTHER) for name in names], np.int8), (first, second)


def _order(name: Any) -> tuple[bool, Any]:
    return (False, name) if isinstance(name, int | float) else (True, str(name))


def _folded(name: Any) -> str:
    return str(name).strip().casefold()


def _spelled(name: Any, found: list[Any]) -> Any:
    """Return the label that a name stands for, or else the name."""
    value = cells.number(name, ".") if isinstance(name, str) else None
    for matches in (
        [label for label in found if label == name],
        [label for label in found if label == value],
        [label for label in found if _folded(label) == _folded(name)],
    ):
        if len(matches) == 1:
            return matches[0]
    return name
