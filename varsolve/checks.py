"""Checks on users' values, each with a one-line message that names the cause."""

import math
from collections.abc import Callable, Collection
from difflib import get_close_matches
from itertools import islice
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


def listed(values: Collection[Any], form: Callable[[Any], str] = shown, most: int = 12) -> str:
    """Return the first few of a user's values, and how many more there are."""
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(form, islice(values, most))) + more


def unknown(value: Any, options: Collection[str], what: str) -> InputError:
    """Return the error for a value that is not among the options."""
    close = get_close_matches(str(value).lower()[:100], list(islice(options, 1000)), n=1)
    hint = f" (did you mean {shown(close[0])}?)" if close else ""
    return InputError(f"unknown {what} {shown(value)}{hint}; choose from {listed(options, _name, 30)}")


def _name(option: str) -> str:
    return option if option.isprintable() and len(option) <= 60 else shown(option)


def one_of(value: Any, options: Collection[str], what: str) -> str:
    """Return `value` if it is among the options."""
    if isinstance(value, str) and value in options:
        return value
    raise unknown(value, options, what)


def keys(table: Collection[str], allowed: Collection[str], required: Collection[str] = (), what: str = "key") -> None:
    """Refuse a key that is not allowed, and a required one that is missing."""
    for key in table:
        one_of(key, allowed, what)
    for key in required:
        if key not in table:
            raise InputError(f"the {what} {key!r} is missing")


def number(value: Any, what: str, *, zero: bool = False) -> float:
    """Return a finite positive float, or with `zero` a non-negative one."""
    try:
        valid = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # an integer past float64
        valid = False
    if not valid or value < 0 or (value == 0 and not zero):
        raise InputError(f"{what} must be a finite number {'>= 0' if zero else '> 0'}, not {shown(value)}")
    return float(value)


def count(value: Any, what: str, *, zero: bool = False) -> int:
    """Return a positive integer, or with `zero` a non-negative one."""
    if not number(value, what, zero=zero).is_integer():
        raise InputError(f"{what} must be a whole number, not {shown(value)}")
    return int(value)


def finite(values: Any, what: str) -> np.ndarray:
    """Return a float64 copy without NaN or infinity."""
    try:
        array = np.asarray(values)
        array = array.astype(float, casting="unsafe" if array.dtype == object else "same_kind")  # no text, no dates
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a rectangular array of real numbers") from None
    if not np.isfinite(array).all():
        raise InputError(f"{what} contains {'NaN' if np.isnan(array).any() else 'an infinite value'}")
    return array


def coordinates(values: Any, what: str) -> np.ndarray:
    """Return finite coordinates or distances. An array of real numbers is neither copied nor converted."""
    plain = type(values) is np.ndarray and values.dtype.kind in "biuf"
    array = values if plain else finite(values, what)
    if not (largest := max(-float(array.min(initial=0)), float(array.max(initial=0)))) <= MAX_LENGTH:
        finite(largest, what)
        raise LimitError(f"{what} reaches {largest:g}, past the limit of {MAX_LENGTH:g}; use larger units")
    return array


def lengths(values: Any, what: str) -> np.ndarray:
    """Return a finite float64 copy of coordinates or distances."""
    return coordinates(finite(values, what), what)


def bounds(values: Any) -> np.ndarray:
    """Return the box (d, 2) on which densities live."""
    box = np.atleast_2d(lengths(values, "bounds"))
    if box.ndim != 2 or box.shape[1] != 2 or (box[:, 0] >= box[:, 1]).any():
        raise InputError("bounds must hold one pair [low, high] with low < high for each coordinate")
    if not 1 <= len(box) <= 3:
        raise InputError(f"densities can have 1, 2 or 3 dimensions, not {len(box)}")
    return box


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


def normalised(mass: np.ndarray) -> np.ndarray:
    """Return the masses scaled to a total of 1. None that is positive is rounded to 0."""
    return np.maximum(mass / total(mass), math.ulp(0), where=mass > 0, out=np.zeros(mass.shape))
