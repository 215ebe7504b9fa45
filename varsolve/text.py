"""Keeping users' text plain."""

import re


def printable(text: object) -> str:
    """Return the text on one line, with control characters written out so that a terminal does not act on them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def cell(value: object) -> object:
    """Return a value for a CSV file, with an apostrophe before text that a spreadsheet would run as a formula.

    >>> cell("=1+1"), cell(-1), cell("-1")
    ("'=1+1", -1, '-1')
    """
    risky = isinstance(value, str) and re.match(r"[\t\r]|\s*[-+=@＝＋－＠]", value)
    return f"'{value}" if risky and not re.fullmatch(r"[-+]\d*\.?\d*", str(value)) else value
