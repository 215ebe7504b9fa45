"""Checks on users' values, each with a one-line message that names the cause."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from varsolve.errors import InputError, LimitError
from varsolve.limits import MAX_LENGTH


def shown(value: Any) -> str:
    """Return a user's value as it fits into a one-line message."""
    text = " ".join(
        line.strip() for line in repr(value.item() if isinstance(value, np.generic) else value).splitlines()
    )
    return text if len(text) <= 60 else text[:57] + "..."


def one_of(value: Any, options: Collection[str], what: str) -> str:
    """Return `value` if it is among the options."""
    if isinstance(value, str) and value in options:
        return value
    close = get_close_matches(str(value).lower(), options, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    raise InputError(f"unknown {what} {shown(value)}{hint}; choose from {', '.join(options)}")


def number(value: Any, what: str, *, zero: bool = False) -> float:
    """Return a finite positive float, or with `zero` a non-negative one."""
    try:
        valid = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # an integer past float64
        valid = False
    if not valid or value < 0 or (value == 0 and not zero):
        raise InputError(f"{what} must be a finite number {'>= 0' if zero else '> 0'}, not {shown(value)}")
    return float(value)


def count(value: Any, what: str) -> int:
    """Return a positive integer."""
    if not number(value, what).is_integer():
        raise InputError(f"{what} must be a whole number, not {shown(value)}")
    return int(value)


def finite(values: Any, what: str) -> np.ndarray:
    """Return a float64 copy without NaN or infinity."""
    try:
        array = np.asarray(values).astype(float, casting="same_kind" if np.iscomplexobj(values) else "unsafe")
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a rectangular array of real numbers") from None
    if not np.isfinite(array).all():
        raise InputError(f"{what} contains {'NaN' if np.isnan(array).any() else 'an infinite value'}")
    return array


def lengths(values: Any, what: str) -> np.ndarray:
    """Return a finite float64 copy of coordinates or distances."""
    array = finite(values, what)
    if (largest := abs(array).max(initial=0)) > MAX_LENGTH:
        raise LimitError(f"{what} reaches {largest:g}, past the limit of {MAX_LENGTH:g}; use larger units")
    return array


def masses(values: Any, what: str) -> np.ndarray:
    """Return a finite, non-negative float64 copy."""
    array = finite(values, what)
    if (array < 0).any():
        raise InputError(f"{what} contains a negative value, {array.min():g}")
    return array


def total(*arrays: np.ndarray) -> float:
    """Return the sum of all masses, by which they can be divided."""
    with np.errstate(over="ignore"):
        result = float(sum(array.sum() for array in arrays))
    if not 0 < result < math.inf:
        raise InputError(f"the total mass of the two classes is {result:g}; it must be positive and finite")
    return result
