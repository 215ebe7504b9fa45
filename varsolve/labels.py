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
    array = np.asarray(classes, dtype=object)
    names = [name.item() if isinstance(name, np.generic) else name for name in array.flat]
    if array.shape != (2,) or not all(isinstance(name, str | int | float) for name in names) or names[0] == names[1]:
        raise InputError(f"classes must be two different names or numbers, not {checks.shown(classes)}")
    return names[0], names[1]


def named(classes: tuple[Any, Any], labels: np.ndarray) -> np.ndarray:
    """Return the name of each label, which is 0 or 1.

    >>> named((0, "cat"), np.array([True, False]))
    array(['cat', 0], dtype=object)
    """
    mixed = isinstance(classes[0], str) != isinstance(classes[1], str)
    return np.array(classes, object if mixed else None).take(labels)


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


def assign(names: Sequence[Any], classes: Any, what: str, both: bool) -> tuple[np.ndarray, tuple[Any, Any], list[Any]]:
    """Return 0, 1, `OTHER` or `GAP` for each distinct label, the two classes, and the other ones. None is a gap.

    By default the classes are the labels, sorted. A class may be asked for as it is typed: "3" for 3, or in another
    letter case. If there are other classes, `both` must occur, or else at least one.
    """
    found = sorted({name for name in names if name is not None}, key=_order)
    if not found:
        raise InputError(f"{what} is empty")
    if classes is not None:
        pair = class_pair([_spelled(name, found) for name in class_pair(classes)])
    elif len(found) == 2:
        pair = class_pair(found)
    elif len(found) == 1 and what == "y":
        pair = (0, 1) if found[0] in (0, 1) else class_pair([found[0], f"not {found[0]}"])
    else:
        remedy = "choose two with --classes" + ("" if what == "y" else ", or another --label-column")
        raise InputError(f"{what} must hold two classes, but has {len(found):,}: {checks.listed(found)}; {remedy}")
    others, missing = [name for name in found if name not in pair], [name for name in pair if name not in found]
    if others and len(missing) > (not both):
        raise checks.unknown(missing[0], [str(name) for name in found], "class")
    if len(alike := {cells.folded(name): name for name in pair}) == 2:
        for other in others:
            if isinstance(other, str) and (name := alike.get(cells.folded(other))) is not None:
                raise InputError(f"{what} has both {name!r} and {other!r}; spell them alike, or clearly apart")
    kinds = {pair[0]: 0, pair[1]: 1, None: GAP}
    return np.array([kinds.get(name, OTHER) for name in names], np.int8), pair, others


def _order(name: Any) -> tuple[bool, Any]:
    return (False, name) if isinstance(name, int | float) else (True, str(name))


def _spelled(name: Any, found: list[Any]) -> Any:
    """Return the label that a name stands for, or else the name."""
    value = cells.number(name, ".") if isinstance(name, str) else None
    if exact := [label for label in found if label == name] or [label for label in found if label == value]:
        return exact[0]
    key = cells.folded(name)
    return alike[0] if len(alike := [label for label in found if cells.folded(label) == key]) == 1 else name
