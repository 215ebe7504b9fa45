"""Reading a table, beside `pandas.read_csv`, which is told the dialect and the encoding.

`read_table` is the reader, and `from_csv` goes on to choose rows and to sort and merge repeated points.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import OPTIONS, Work, heading, measure, row, sized, times
from varsolve import Problem
from varsolve.tables.reading import read_table

FILES = {
    "2 features": (10**6, 2, {}),
    "2 features, a tenth": (10**5, 2, {}),
    "10 features": (10**6, 10, {}),
    "semicolons, decimal commas, CRLF": (10**6, 2, {"sep": ";", "decimal": ",", "lineterminator": "\r\n"}),
    "Windows-1252": (10**6, 2, {"encoding": "cp1252"}),
    "1% gaps": (10**6, 2, {"na_rep": "NA"}),
}


def write(path: Path, n: int, d: int, options: dict[str, str]) -> None:
    rng = np.random.default_rng(OPTIONS.seed)
    frame = pd.DataFrame(rng.normal(size=(n, d)).round(6)).add_prefix("x")
    frame = frame.mask(rng.random((n, d)) < 0.01) if "na_rep" in options else frame
    frame["class"] = rng.choice(["Adélie" if "encoding" in options else "Adelie", "Gentoo"], n)
    frame.to_csv(path, index=False, **options)


def _job(contender: str, path: Path, options: dict[str, str]) -> Work:
    dialect = {key: value for key, value in options.items() if key in ("sep", "decimal", "encoding")}
    return {
        "pandas": lambda: len(pd.read_csv(path, **dialect)),
        "read_table": lambda: len(read_table(path).rows),
        "from_csv": lambda: Problem.from_csv(path, eps=1).dimension,
    }[contender]


def tables() -> None:
    """Files of a million rows, as people save them."""
    heading("file", "rows", "`pandas.read_csv`", "`read_table`", "ratio", "`from_csv`")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, (n, d, options) in list(FILES.items())[:: sized(1, 3)]:
            write(path, n := n // sized(1, 100), d, options)
            runs = (measure(_job, who, path, options, again=60) for who in ("pandas", "read_table", "from_csv"))
            theirs, ours, whole = runs
            row(name, f"{n:,}", theirs, ours, times(ours.seconds / theirs.seconds), whole)
