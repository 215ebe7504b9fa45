"""Time varsolve beside the best baselines that SciPy, OR-tools, CVXPY and plain torch allow, as Markdown tables.

    python scripts/benchmark.py [PART...] [--quick] [--only TEXT]

Each part's method is in its module under scripts/benchmarks/. A part that fails does not stop the others. The whole run
needs Linux or macOS, about 8 GB, and half an hour on two idle cores.
"""

import argparse
import os
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.harness import OPTIONS

PARTS = {  # the module of each part, whose function has the part's name
    **dict.fromkeys(["command", "tiny"], "latency"),
    **dict.fromkeys(["smooth", "large", "lp", "hard", "eta", "sweep", "huge"], "mesh"),
    **dict.fromkeys(["images", "plane", "growth"], "clouds"),
    **dict.fromkeys(["accuracy", "rows"], "cells"),
    **{name: name for name in ("tables", "models", "training", "features")},
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default all: {', '.join(PARTS)}")
    add("--quick", action="store_true", help="small inputs, to check that everything runs")
    add("--cpu", action="store_true", help="count CPU time, which a busy machine disturbs less than wall time")
    add("--only", nargs="+", metavar="TEXT", help="the rows of `features` whose names hold one of these")
    add("--seed", type=int, default=2000, help="the first seed of the random inputs")
    add("--data", type=Path, default=os.environ.get("VARSOLVE_DATA"), help="a folder with MNIST and FashionMNIST")
    add("--device", default="auto", help="for `training`")
    add("--p", nargs="+", type=float, default=[0.1], help="for `training`")
    if unknown := set(parser.parse_args(namespace=OPTIONS).parts) - PARTS.keys():
        parser.error(f"unknown part {min(unknown)}; the parts are {', '.join(PARTS)}")
    failed = []
    for part in OPTIONS.parts or PARTS:
        print(f"\n## {part}", flush=True)
        started = time.perf_counter()
        try:
            getattr(import_module(f"benchmarks.{PARTS[part]}"), part)()
        except Exception:
            traceback.print_exc()
            failed.append(part)
        print(f"\n({part} took {time.perf_counter() - started:.0f} s)", file=sys.stderr, flush=True)
    if failed:
        print(f"\nFailed: {', '.join(failed)}.", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
