"""Where the title, the header and the data are, among the first rows of a file."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from varsolve import checks
from varsolve.errors import InputError
from varsolve.tables import cells

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """The data has `width` columns and begins after `start` rows. `body` is its first rows that have all their cells.

    Rows may go on with empty cells up to `span`. `numeric` has the positions of the columns of numbers.
    """

    header: Row | None
    start: int
    width: int
    span: int
    body: list[Row]
    numeric: list[int]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, rows: list[Row]) -> "Layout":
        """Return the layout of a file that begins with these rows.

        The header is the row with the most words where numbers belong, among those above the first full row of numbers.
        """
        filled = [row for row in rows if any(row)]
        if not filled:
            raise InputError("it is empty")
        lengths = Counter(len(row) for row in [row for row in filled if any(map(cells.is_number, row))] or filled)
        length = max(lengths, key=lambda length: (lengths[length], length))
        numeric = _numeric([row for row in filled if len(row) == length])
        full = (i for i, row in enumerate(rows) if len(row) == length and all(cells.is_number(row[k]) for k in numeric))
        first = next(full, len(rows)) if numeric else rows.index(next(row for row in filled if len(row) == length)) + 1
        scores = [_words(row, length, numeric or range(length)) for row in rows[:first]]
        if any(scores):
            top = scores.index(max(scores))
        elif length > 2 and rows[first:] and rows[first][-1] == str(length - 1) and _counts(rows[first]):
            top = first
        else:
            top = None
        if top is None:
            start = next((i for i, row in enumerate(rows) if any(map(cells.is_number, row))), 0)
        else:
            start = next((i for i in range(top + 1, len(rows)) if any(rows[i])), len(rows))
        header = None if top is None else _names(rows[top], length, rows[start:])
        body = [row for row in rows[start:] if len(row) == length and any(row)]
        if not any(map(any, rows[start:])):
            raise InputError("it has no rows of data")
        width = max((k + 1 for row in [header or [], *body] for k, cell in enumerate(row) if cell), default=length)
        titles = [i + 1 for i, row in enumerate(rows[: start if top is None else top]) if any(row)]
        notes = [f"Skipped as a title: row {checks.listed(titles)}."] if titles else []
        notes += ["The file has no header."] if header is None else []
        span = max(width, *map(len, rows[start:]))
        return cls(header and header[:width], start, width, span, body, [k for k in numeric if k < width], tuple(notes))

    def mark(self, delimiter: str) -> str | None:
        """Return the decimal mark, unless it is in doubt. Where semicolons are used, 1.234 is often a whole number."""
        proved = cells.proved_marks({row[k] for row in self.body for k in self.numeric})
        if len(proved) == 1:
            return proved.pop()
        commas = any("," in row[k] for row in self.body for k in self.numeric)
        return None if proved or commas or delimiter == ";" else "."

    def repeats(self, k: int) -> bool:
        """Whether a column has few distinct values."""
        return 2 * len({row[k] for row in self.body}) < len(self.body)

    def empty_rows(self, numbered: Iterable[tuple[int, Row]]) -> list[int]:
        """Return the numbers of the empty rows among these, and refuse any other that does not fit the table."""
        empty = []
        for number, row in numbered:
            if not any(row):
                empty.append(number)
            elif not self.width <= len(row) <= self.span or any(row[self.width :]):
                raise InputError(
                    f"row {number} has {len(row)} cell{'s' * (len(row) > 1)}, but the table has {self.width} columns: "
                    f"{checks.shown(row)}; mend or remove it"
                )
        return empty


def _numeric(rows: list[Row]) -> list[int]:
    """Return the columns in which, from their first number on, at least half of the cells that say anything are."""
    numeric = []
    for k, column in enumerate(zip(*rows, strict=True)):
        numbers = [cells.is_number(cell) for cell in column if not cells.is_gap(cell)]
        if any(numbers) and 2 * sum(numbers) >= len(numbers) - numbers.index(True):
            numeric.append(k)
    return numeric


def _words(row: Row, length: int, numeric: Iterable[int]) -> int:
    """Return how many words a row has in the columns of numbers, or 0 if it cannot be the header."""
    named = [cell for cell in row if cell]
    fractions = any(cells.is_number(cell) and not cell.isdigit() for cell in named)
    if fractions or len(row) < length - 1 or (2 * len(named) <= length and not (length <= 2 and row[-1:] == named)):
        return 0
    row = [""] * (length - len(row)) + row
    words = sum(not (cells.is_gap(row[k]) or cells.is_number(row[k])) for k in numeric)
    return words and words + len(named)


def _counts(row: Row) -> bool:
    return row == [str(k) for k in range(len(row))]


def _names(row: Row, length: int, body: list[Row]) -> Row:
    """Return the header. R leaves out the name of a first column of row names, and NumPy begins with #."""
    names = [row[0].removeprefix("# "), *row[1:]]
    if len(names) == length - 1:
        if not any(row[-1] for row in body if len(row) == length):
            return [*names, ""]
        firsts = [row[0] for row in body if len(row) == length]
        if len(set(firsts)) < len(firsts) or any(cells.is_number(cell) and not cell.isdigit() for cell in firsts):
            raise InputError(f"the header has {len(names)} names, but the rows below it have {length} cells")
        return ["", *names]
    return names
