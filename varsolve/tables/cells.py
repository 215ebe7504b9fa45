"""What the text in a cell means."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "missing", "?", "-", "--", "."})
PLAIN_GAPS = ("", "NA")  # those that the parsers of whole columns know
TRUTH = {"false": 0.0, "true": 1.0}

_LABEL_GAPS = GAPS - {"", "none", "missing", "-", "--", "."}  # those are plausible classes
_NUMBERS = {  # by decimal mark; the other mark, a space or an apostrophe may stand between thousands
    mark: re.compile(
        rf"[-+−]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’\xa0\u202f]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+−]?\d+)?|inf(?:inity)?)",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(mark + "−", ".-", other + " '’\xa0\u202f") for mark, other in (".,", ",.")}


def is_gap(text: str) -> bool:
    """Whether the text stands for a missing value."""
    return text.strip().lower() in GAPS


def is_word(text: str) -> bool:
    """Whether the text begins with a letter, and is no number, truth value or gap."""
    return text[:1].isalpha() and not (is_number(text) or is_gap(text) or text.strip().lower() in TRUTH)


def number(text: str, mark: str) -> float | None:
    """Return the number that the text spells with this decimal mark, if it spells one.

    >>> number("1.234,5", ","), number("1,234", "."), number("1,23", ".")
    (1234.5, 1234.0, None)
    """
    return float(text.translate(_PLAIN[mark])) if _NUMBERS[mark].fullmatch(text.strip()) else None


def is_number(text: str) -> bool:
    """Whether the text spells a number with either decimal mark."""
    return bool(_NUMBERS["."].fullmatch(text := text.strip()) or _NUMBERS[","].fullmatch(text))


def proved_marks(texts: Iterable[str]) -> set[str]:
    """Return each decimal mark without which one of the texts would be no number. "1,234" proves neither."""
    texts = [*map(str.strip, texts)]
    spells = {mark: pattern.fullmatch for mark, pattern in _NUMBERS.items()}
    return {mark for mark, other in (".,", ",.") if not all(map(spells[other], filter(spells[mark], texts)))}


def folded(name: object) -> str:
    """Return what is left of a name without its letter case, its spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split()).rstrip(".")


def labels(texts: list[str], asked: list[str], mark: str | None) -> tuple[list[Any], list[str]]:
    """Return the label that each text spells, or None for a gap, and notes on what was assumed.

    "NA" is a class if it is `asked` for, or if there would be no second class without it. Words that differ only in
    letter case are one class, on the same terms. If all labels are numbers, they are compared as numbers.

    >>> labels(["1", "1.0", "0", "NA"], [], ".")[0], labels(["EU", "eu", "NA"], [], ".")[0]
    ([1.0, 1.0, 0.0, None], ['EU', 'EU', 'NA'])
    """
    texts = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    spelling, notes = {text: text for text in texts if text}, []
    first: dict[str, str] = {}
    merged = {text: first.setdefault(text.casefold(), text) if len(text) > 1 else text for text in spelling}
    if len({*merged.values()}) > 1 and len({name.casefold() for name in asked}) == len(asked):
        spelling = merged
        notes = [f"The label {text!r} is read as {name!r}." for text, name in merged.items() if text != name][:5]
    names, gap_words = {*spelling.values()}, _LABEL_GAPS - {name.strip().lower() for name in asked}
    gaps = {name for name in names if name.lower() in gap_words}
    if asked or not (len(names) == 2 and len(gaps) == 1):
        spelling = {text: name for text, name in spelling.items() if name not in gaps}
        notes += [
            f"The label {gap!r} is read as a gap. If it is a class, name it in --classes." for gap in sorted(gaps)
        ]
    for decimal in dict.fromkeys([mark or ".", ".", ","]):
        if all(number(text, decimal) is not None for text in spelling):
            return [number(text, decimal) if text in spelling else None for text in texts], notes
    return [spelling.get(text) for text in texts], notes
