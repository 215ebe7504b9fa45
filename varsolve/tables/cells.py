"""What the text in a cell means."""

import re
from collections.abc import Iterable

GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "missing", "?", "-", "--", "."})

LABEL_GAPS = GAPS - {"none", "missing", "-", "--", "."}  # those are plausible classes
TRUTH = {"false": 0.0, "true": 1.0}

_NUMBERS = {  # by decimal mark; the other mark, a space or an apostrophe may stand between thousands
    mark: re.compile(
        rf"[-+]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’\xa0\u202f]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?|inf(?:inity)?)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(mark, ".", other + " '’\xa0\u202f") for mark, other in (".,", ",.")}


def is_gap(text: str) -> bool:
    """Whether the text stands for a missing value."""
    return text.strip().lower() in GAPS


def number(text: str, mark: str) -> float | None:
    """Return the number that the text spells with this decimal mark, if it spells one.

    >>> number("1.234,5", ","), number("1,234", "."), number("1,23", ".")
    (1234.5, 1234.0, None)
    """
    text = text.strip().replace("−", "-")
    return float(text.translate(_PLAIN[mark])) if _NUMBERS[mark].fullmatch(text) else None


def is_number(text: str) -> bool:
    """Whether the text spells a number with either decimal mark."""
    return number(text, ".") is not None or number(text, ",") is not None


def proved_marks(texts: Iterable[str]) -> set[str]:
    """Return each decimal mark without which one of the texts would be no number. "1,234" proves neither."""
    marks = ([mark for mark in ".," if number(text, mark) is not None] for text in texts)
    return {fitting[0] for fitting in marks if len(fitting) == 1}
