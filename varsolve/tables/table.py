"""A table in memory: finding its columns, and reading them as numbers or labels."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError
from varsolve.tables import cells

Column = Any  # an array of numbers or of text, or a pandas Series
_ROW_NUMBER = re.compile(r"|#|(.*[ _.])?id|i(nde|d)x|(row|obs)[ _.]?(names?|num(ber)?|id)?|n[or]\.?|unnamed: \d+")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of cells. `header` is None if they have no names, and `rows` has the number of each row.

    A data frame is `typed`: its labels are taken as they are. `mark` is the decimal mark of a column whose own cells
    leave it open, if that is known. `notes` say what was assumed in reading.
    """

    columns: list[Column]
    header: list[str] | None
    rows: np.ndarray
    typed: bool = False
    mark: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, frame: Any) -> "Table":
        """Return the table of a data frame, from pandas or another library. Its rows count from 0."""
        if isinstance(frame, Table):
            return frame
        import pandas as pd

        if not len(frame.columns):
            raise InputError("the table has no columns")
        if isinstance(frame, pd.DataFrame):
            columns = [column for _, column in frame.items()]
        else:
            columns = [pd.Series(np.asarray(frame[name])) for name in frame.columns]
        return cls(columns, [str(name).strip() for name in frame.columns], np.arange(len(frame)), typed=True)

    @cached_property
    def names(self) -> list[str]:
        """The header, with "column 3" for a third column that has no name."""
        return [name or f"column {k}" for k, name in enumerate(self.header or [""] * len(self.columns), 1)]

    def find(self, key: Any) -> int:
        """Return the position of the column with this name, or else this number from 1.

        A name may be in another letter case, and have spaces for underscores.
        """
        names, text = self.names, str(key).strip()
        found = [k for k, name in enumerate(names) if name == text]
        found = found or [k for k, name in enumerate(names) if cells.folded(name) == cells.folded(text)]
        if len(found) > 1:
            numbers = " and ".join(str(k + 1) for k in found)
            raise InputError(f"the columns {numbers} are all named {text!r}; rename them, or choose one by its number")
        if found:
            return found[0]
        if re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= len(names):
            return int(text) - 1
        if self.header is None or isinstance(key, Integral) or text.isdigit():
            reason = "there is no header, so " if self.header is None else ""
            raise InputError(f"unknown column {checks.shown(key)}; {reason}columns count from 1 to {len(names)}")
        raise checks.unknown(text, names, "column")

    def place(self, given: Any) -> Any:
        """Return the position of a column that is given by its name, its number or itself, and else what is given."""
        if np.isscalar(given):
            return self.find(given)
        same = (k for k, column in enumerate(self.columns) if column.name == given.name and column.equals(given))
        return next(same, given) if self.typed and isinstance(given, type(self.columns[0])) else given

    def features(self, candidates: Iterable[int], chosen: bool) -> tuple[list[int], list[str]]:
        """Return the candidates that hold measurements, and the names of the others, each with its reason.

        Among candidates that the user has `chosen` already, it takes a name such as "id" to mark row numbers.
        """
        reasons = {k: self._no_feature(k, chosen) for k in candidates}
        names = self.names
        return [k for k, why in reasons.items() if not why], [
            f"{names[k]} ({why})" for k, why in reasons.items() if why
        ]

    def _no_feature(self, k: int, chosen: bool) -> str | None:
        column = self.columns[k]
        if not _is_numeric(column):
            codes, values = _distinct(column)
            counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
            texts = [str(value) for value in values]
            votes = [0 if cells.is_gap(text) else 1 if _is_value(text) else -1 for text in texts]
            if counts @ votes < 0:  # a few stray words among numbers are an error, which `numbers` reports
                return "text"
        x = self.numbers([k])[:, 0]
        if x[0] % 1 > 0:  # most features end here
            return None
        x = x[~np.isnan(x)]
        if not len(x):
            return "empty"
        named = self.header is not None and _ROW_NUMBER.fullmatch(self.header[k].lower())
        counting = not chosen and len(x) > 4 and x.max() == x.min() + len(x) - 1 and len(np.unique(x)) == len(x)
        # R calls them X when it reads its own file again, and a subset of the rows then has gaps between them.
        renamed = (
            k == 0 and self.names[0] in ("X", "X.1", "...1") and not chosen and len(x) > 9 and np.diff(x).min() > 0
        )
        return "row numbers" if (named or counting or renamed) and not (x % 1).any() else None

    def numbers(self, positions: Sequence[int]) -> np.ndarray:
        """Return these columns as an array of shape (n, len(positions)), with NaN in the gaps."""
        X = np.empty((len(positions), len(self.rows)))
        for x, k in zip(X, positions, strict=True):
            column = self.columns[k]
            if not _is_numeric(column):
                column = self._parsed(k)
            x[:] = column if isinstance(column, np.ndarray) else column.to_numpy(float, na_value=np.nan)
            if (infinite := np.isinf(x)).any():
                raise InputError(f"{self._cell(k, infinite)} is infinite")
        return X.T

    def _parsed(self, k: int) -> np.ndarray:
        codes, values = _distinct(self.columns[k])
        texts = {code: str(value) for code, value in enumerate(values) if not isinstance(value, float)}
        proved = cells.proved_marks(texts.values())
        mark = next(iter(proved)) if len(proved) == 1 else self.mark
        parsed = np.array([value if isinstance(value, float) else np.nan for value in values] + [np.nan], float)
        for code, text in texts.items():
            if cells.is_gap(text):
                continue
            if (value := _value(text, mark or ".")) is None:
                reason = "whose decimal mark differs from the others'" if _is_value(text) else "not a number"
                raise InputError(f"{self._cell(k, codes == code)} holds {checks.shown(text)}, {reason}")
            if not (mark or proved) and value != (other := _value(text, ",")):
                raise InputError(
                    f"{self._cell(k, codes == code)} holds {text!r}, which may be {value:.15g} or {other:.15g}; "
                    "give the decimal mark with --decimal"
                )
            parsed[code] = value
        return parsed[codes]

    def labels(self, column: Column, classes: Any) -> tuple[np.ndarray, list[Any], list[str]]:
        """Return a code for each row, the label of each code with None for a gap, and notes on how they were read."""
        try:
            codes, labels = _factorized(column)
        except TypeError:
            raise InputError("y must hold one label for each row") from None
        notes: list[str] = []
        if not self.typed:
            asked = [] if classes is None else list(map(str, np.ravel(classes)))
            labels, notes = cells.labels(list(map(str, labels)), asked, self.mark)
        labels = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
        return np.where(codes < 0, len(labels), codes), [*labels, None], notes

    def aligned(self, values: Any, what: str) -> Column:
        """Return values that are given beside a data frame, one for each row, as a column."""
        import pandas as pd

        if np.shape(values) not in ((len(self.rows),), (len(self.rows), 1)):
            count = len(self.rows)
            raise InputError(f"{what} must have one entry for each of the {count} rows, not shape {np.shape(values)}")
        if isinstance(values, pd.DataFrame):
            values = values.iloc[:, 0]
        if not isinstance(values, pd.Series):
            return pd.Series(np.ravel(values))
        index = self.columns[0].index
        if not values.index.equals(index) and values.index.sort_values().equals(index.sort_values()):
            raise InputError(f"X and {what} have the same index in another order; reindex one, or pass an array")
        return values

    def require_distinct(self, features: list[int], others: list[int]) -> None:
        """Refuse no features, a column that is chosen twice, and features that their names cannot tell apart."""
        names, chosen = self.names, features + others
        if not features:
            raise InputError("features must name at least one column")
        if twice := _repeated(chosen):
            raise InputError(
                f"the column {names[twice[0]]!r} is chosen twice among the features, the weight and the label, which "
                "by default is the last column"
            )
        if twice := _repeated(names[k] for k in chosen):
            raise InputError(f"two columns are named {twice[0]!r}; rename one")

    def _cell(self, k: int, rows: np.ndarray) -> str:
        return f"row {self.rows[rows.argmax()]}, column {self.names[k]!r},"


def _repeated(values: Iterable[Any]) -> list[Any]:
    return [value for value, count in Counter(values).items() if count > 1]


def _factorized(column: Column) -> tuple[np.ndarray, list[Any]]:
    """Return a code for each cell, or −1 for a gap, and the value of each code."""
    if not isinstance(column, np.ndarray):
        codes, values = column.factorize()
        return codes, values.tolist()
    known: dict[Any, int] = {}
    return np.array([known.setdefault(cell, len(known)) if cell == cell else -1 for cell in column.tolist()]), [*known]


def _distinct(column: Column) -> tuple[np.ndarray, list[Any]]:
    try:
        return _factorized(column)
    except TypeError:  # cells that hold lists
        return _factorized(column.astype(str))


def _value(text: str, mark: str) -> float | None:
    return cells.TRUTH.get(text.strip().lower(), cells.number(text, mark))


def _is_value(text: str) -> bool:
    return text.strip().lower() in cells.TRUTH or cells.is_number(text)


def _is_numeric(column: Column) -> bool:
    return column.dtype.kind in "biuf"
