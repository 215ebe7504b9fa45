"""Keeping users' text plain."""


def printable(text: object) -> str:
    """Return the text on one line, with control characters written out so that a terminal does not act on them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
