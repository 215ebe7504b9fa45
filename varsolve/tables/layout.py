"""Where the title, the header and the data are, among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from varsolve import checks
from varsolve.errors import InputError
from varsolve.tables import cells
from varsolve.tables.source import Row

HEAD = 100  # the rows that show the layout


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
    def of(cls, rows: list[Row], names_rows: bool) -> "Layout":
        """Return the layout of a file that begins with these rows, of which the first cells may be R's row names."""
        filled = [row for row in rows if any(row)]
        if not filled:
            raise InputError("it is empty" if len(rows) < HEAD else f"its first {HEAD} rows are empty")
        lengths = Counter(len(row) for row in [row for row in filled if _has_number(row)] or filled)
        length = max(lengths, key=lambda length: (lengths[length], length))
        columns = zip(*(row for row in filled if len(row) == length), strict=True)
        numeric = [k for k, column in enumerate(columns) if _is_numeric(column)]
        top = _top(rows, length, numeric)
        if top is None:
            start = next(i for i, row in enumerate(rows) if _has_number(row) or (len(row) == length and any(row[1:])))
        else:
            start = next((i for i in range(top + 1, len(rows)) if any(rows[i])), len(rows))
        if start == len(rows):
            raise InputError("it has no rows of data")
        body = [row for row in rows[start:] if len(row) == length and any(row)]
        header = None if top is None else _names(rows[top], length, body, names_rows)
        used = (k for k in range(length, 0, -1) if any(row[k - 1] for row in ([header, *body] if header else body)))
        width = next(used, length)
        titles = [i + 1 for i, row in enumerate(rows[: start if top is None else top]) if any(row)]
        notes = [f"Skipped as a title: row {checks.listed(titles)}."] if titles else []
        notes += ["The file has no header."] if header is None else []
        span = max(width, *map(len, rows[start:]))
        numeric = [k for k in numeric if k < width]
        return cls(header and header[:width], start, width, span, body, numeric, tuple(notes))

    @property
    def row_length(self) -> float:
        """The characters in a typical row."""
        return self.width + sum(map(len, map("".join, self.body))) / max(len(self.body), 1)

    def mark(self, delimiter: str) -> str | None:
        """Return the decimal mark, unless it is in doubt. Where semicolons are used, 1.234 is often a whole number."""
        texts = {row[k] for row in self.body for k in self.numeric}
        if len(proved := cells.proved_marks(texts)) == 1:
            return proved.pop()
        return None if proved or "," in "".join(texts) or delimiter == ";" else "."

    def splits_numbers(self) -> bool:
        """Whether the rows below the first all look like 1,5;0 split at its comma."""
        rows = self.body[1:] or self.body
        return bool(rows) and all(re.search(r"\d,\d+ *[;|\t]", ",".join(row[-2:])) for row in rows)

    def repeats(self, k: int) -> bool:
        """Whether a column has few distinct values."""
        return 2 * len({row[k] for row in self.body}) < len(self.body)

    def empty_rows(self, numbered: Iterable[tuple[int, Row]]) -> list[int]:
        """Return the numbers of the empty rows among these, and refuse any other that does not fit the table.

        In a table of one column, no row is empty: it is a gap.
        """
        empty = []
        for number, row in numbered:
            if not any(row):
                empty.append(number)
            elif not self.width <= len(row) <= self.span or any(row[self.width :]):
                raise InputError(
                    f"row {number} has {len(row)} cell{'s' * (len(row) > 1)}, but the table has {self.width} columns: "
                    f"{checks.shown(row)}; mend or remove it"
                )
        return empty if self.width > 1 else []


def _has_number(row: Row) -> bool:
    return any(map(cells.is_number, row))


def _top(rows: list[Row], length: int, numeric: list[int]) -> int | None:
    """Return the position of the header: the row with the most words where numbers belong, above the first full row.

    Failing that, 0, 1, 2, … is what pandas writes for columns without names, beside words that do not come again.
    """
    whole = [i for i, row in enumerate(rows) if len(row) == length and any(row)]
    if not numeric:
        return whole[0]
    first = next((i for i in whole if all(cells.is_number(rows[i][k]) for k in numeric)), whole[-1])
    if any(scores := [_header_score(row, length, numeric) for row in rows[:first]]):
        return scores.index(max(scores))
    row, below = rows[whole[0]], [rows[i] for i in whole[1:]]
    numbers = [row[k] for k in numeric if row[k]]
    words = [(row[k], {other[k] for other in below}) for k in range(length) if k not in numeric]
    named = all(word not in column and len(column) > 1 for word, column in words)
    return whole[0] if length > 2 and numbers and _counts(numbers) and named and (words or numbers[0] == "0") else None


def _counts(numbers: Row) -> bool:
    """Whether the numbers go up in steps of 1, as names of columns may."""
    start = int(numbers[0]) if numbers[0].isdecimal() and len(numbers[0]) < 9 else 0
    return len(numbers) > 1 and numbers == [str(start + k) for k in range(len(numbers))]


def _is_numeric(column: Sequence[str]) -> bool:
    """Whether, from a column's first number on, at least half of the cells that say anything are numbers."""
    numbers = words = 0
    for left, cell in zip(range(len(column), 0, -1), column, strict=True):
        if numbers >= words + left:
            break
        if cells.is_number(cell):
            numbers += 1
        elif numbers and not cells.is_gap(cell):
            words += 1
    return numbers >= max(words, 1)


def _header_score(row: Row, length: int, numeric: list[int]) -> int:
    """Return how much a row looks like the header, by its words where numbers belong; 0 if it cannot be."""
    named = [cell for cell in row if cell]
    words = sum(not (cells.is_gap(row[k]) or cells.is_number(row[k])) for k in numeric if k < len(row))
    numbers = [cell for cell in named if cells.is_number(cell)]
    if not words or (words <= len(numbers) and not (_counts(numbers) or numbers == row[:1] == ["0"])):
        return 0  # a row of data, perhaps with a slip in it
    if len(row) != length:
        return int(len(named) > 1)
    title = 2 * len(named) <= length and named == row[: len(named)]  # a spreadsheet pads it with empty cells
    return 0 if title else words + len(named)


def _names(row: Row, length: int, body: list[Row], names_rows: bool) -> Row:
    """Return a name for each column, without the # that NumPy writes first. R writes none above its row names."""
    if names_rows and len(row) == length - 1 and any(other[-1] for other in body):
        firsts = {other[0] for other in body if other[0].isdecimal() or not cells.is_number(other[0])}
        row = ["", *row] if len(firsts) == len(body) else row
    names = row[1:] if row[0] == "#" and len(row) > length else [row[0].removeprefix("# "), *row[1:]]
    if any(names[length:]) or any(any(row[len(names) :]) for row in body):
        example = checks.shown(next((row for row in body if any(row[len(names) :])), body[0]))
        remedy = "; if the first holds R's row names, save with row.names=FALSE" * (length == len(names) + 1)
        raise InputError(
            f"the header has {len(names)} names, but the rows below it have {length} cells: {example}{remedy}"
        )
    return (names + [""] * length)[:length]
