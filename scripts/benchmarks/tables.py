"""Time reading a table beside `pandas.read_csv`, which is told the dialect and the encoding.

    python scripts/benchmarks/tables.py

Each contender has its own process, for its peak memory above that of the imports, and gives the least CPU time of
three runs. `read_table` is the reader, and `from_csv` goes on to choose rows and to sort and merge repeated points.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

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
    rng = np.random.default_rng(2024)
    frame = pd.DataFrame(rng.normal(size=(n, d)).round(6)).add_prefix("x")
    frame = frame.mask(rng.random((n, d)) < 0.01) if "na_rep" in options else frame
    frame["class"] = rng.choice(["Adélie" if "encoding" in options else "Adelie", "Gentoo"], n)
    frame.to_csv(path, index=False, **options)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(contender: str, path: Path, options: dict[str, str]) -> tuple[float, float]:
    """Return the seconds and the megabytes."""
    dialect = {key: value for key, value in options.items() if key in ("sep", "decimal", "encoding")}
    job = {
        "pandas": lambda: pd.read_csv(path, **dialect),
        "read_table": lambda: read_table(path),
        "from_csv": lambda: Problem.from_csv(path, eps=1),
    }[contender]
    before, seconds = peak(), []
    for _ in range(3):
        started = time.process_time()
        job()
        seconds.append(time.process_time() - started)
    return min(seconds), peak() - before


def main() -> None:
    print("| file | rows | `pandas.read_csv` | `read_table` | ratio | `from_csv` |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1, None, (), 1) as pool:
        path = Path(folder) / "table.csv"
        for name, (n, d, options) in FILES.items():
            pool.apply(write, (path, n, d, options))
            results = [pool.apply(measure, (who, path, options)) for who in ("pandas", "read_table", "from_csv")]
            theirs, ours, whole = (f"{seconds:.3f} s, {size:.0f} MB" for seconds, size in results)
            print(f"| {name} | {n:,} | {theirs} | {ours} | {results[1][0] / results[0][0]:.2f} | {whole} |", flush=True)


if __name__ == "__main__":
    main()
