"""Where a problem's rows came from, and how new rows get its coordinates."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError

if TYPE_CHECKING:
    from varsolve.tables.table import Table


def is_table(X: Any) -> bool:
    """Whether X has columns, as a data frame has."""
    return hasattr(X, "columns")


@dataclass(frozen=True, eq=False)
class Origin:
    """The columns and rows that were used, and the map x ↦ (x − centre)/scale from raw units to coordinates.

    A file's rows have the numbers that a spreadsheet shows. Those of an array or a data frame count from 0.
    """

    shape: tuple[int, ...]  # of one input, before it is flattened
    rows: np.ndarray  # the number of each row that is used
    dropped: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # and of each that has a gap
    others: int = 0  # how many rows belong to other classes
    other_classes: str = ""  # and the first few of their names
    weightless: int = 0
    held_out: int = 0

    columns: tuple[str, ...] = ()  # all the table's names; arrays have none
    header: bool = False  # whether they are the user's own
    features: tuple[str, ...] = ()
    label: str | None = None
    weight: str | None = None
    notes: tuple[str, ...] = ()

    spread: np.ndarray | None = None  # (d,) the standard deviation of each feature, unless they are many
    centre: np.ndarray | None = None  # (d,) if the rows are standardised
    scale: np.ndarray | None = None

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return math.prod(self.shape)

    def coordinates(self, X: Any) -> np.ndarray:
        """Return the coordinates (n, d) of inputs in raw units. A data frame's columns are found by their names."""
        if self.features and is_table(X):
            from varsolve.tables.table import Table

            table = Table.of(X)
            X = table.numbers(self.find(table, self.features))
        X, d = checks.coordinates(X, "X").astype(float, copy=False), self.dimension
        one = X.ndim == 0 or (X.ndim == 1 and d > 1) or (X.shape == self.shape and len(X) > 1)
        X = X.reshape(1, -1) if one else X.reshape(len(X), math.prod(X.shape[1:]))
        if X.shape[1] != d:
            raise InputError(f"X must have {d} coordinates in each row, not {X.shape[1]}")
        return self.standardised(X)

    def standardised(self, X: np.ndarray) -> np.ndarray:
        """Return the coordinates of rows (n, d) that have been checked."""
        return X if self.scale is None else checks.coordinates((X - self.centre) / self.scale, "X")

    def raw(self, Z: np.ndarray) -> np.ndarray:
        """Return the raw units (n, d) of coordinates."""
        return Z if self.scale is None else Z * self.scale + self.centre

    def find(self, table: "Table", names: Sequence[str]) -> list[int]:
        """Return the positions of these columns in another table.

        If either table has no header, the other must have all the columns in their order, or all but the label, or
        only the features.
        """
        if self.header and table.header is not None:
            return [table.find(name) for name in names]
        layouts = [list(self.columns), [name for name in self.columns if name != self.label]]
        if (features := [name for name in self.columns if name in self.features]) == list(self.features):
            layouts.append(features)
        for layout in layouts:
            if len(layout) == len(table.columns) and all(layout.count(name) == 1 for name in names):
                return [layout.index(name) for name in names]
        raise InputError(
            f"without names to go by, these {len(table.columns)} columns cannot be matched to the "
            f"{len(self.columns)} that were fitted; keep the same columns in the same order"
        )

    def summary(self) -> dict[str, Any]:
        """Return the counts of rows and the names of columns, for JSON."""
        return {
            "rows_used": len(self.rows),
            "rows_dropped": len(self.dropped),
            "rows_of_other_classes": self.others,
            "rows_of_weight_zero": self.weightless,
            "rows_held_out": self.held_out,
            "features": list(self.features) or None,
            "label_column": self.label,
            "weight_column": self.weight,
            "standardize": self.scale is not None,
        }

    def arrays(self) -> dict[str, np.ndarray]:
        """Return plain arrays, from which `restored` builds this again."""
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return arrays | {"facts": np.array(json.dumps({k: v for k, v in values.items() if k not in arrays}))}

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> "Origin":
        """Return the origin that gave these `arrays`. Damaged ones raise KeyError, TypeError or ValueError."""
        values: dict[str, Any] = {name: value for name, value in arrays.items() if name != "facts"}
        facts = dict(json.loads(str(arrays["facts"])))
        values |= {name: tuple(value) if isinstance(value, list) else value for name, value in facts.items()}
        origin = cls(**values)
        d = origin.dimension
        if len(origin.features) not in (0, d) or origin.rows.ndim != 1 or origin.dropped.ndim != 1:
            raise ValueError("its rows and features do not belong together")
        if origin.scale is not None or origin.centre is not None:
            centre, scale = checks.finite(origin.centre, "centre"), checks.masses(origin.scale, "scale")
            if not (centre.shape == scale.shape == (d,) and scale.all()):
                raise ValueError("its standardisation does not fit its features")
        return origin
