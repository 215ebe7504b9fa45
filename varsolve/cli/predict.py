"""`varsolve predict`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from varsolve.cli import arguments
from varsolve.errors import InputError, concerning
from varsolve.text import printable


def register(commands: Any) -> None:
    """Add the command to a parser's subparsers."""
    about = "label new rows with a saved solution"
    parser = commands.add_parser(
        "predict", help=about, description=f"{about}, and print them as CSV", allow_abbrev=False
    )
    parser.set_defaults(run=_predict)
    add = parser.add_argument
    add("solution", type=Path, metavar="DIR", help="the folder that `varsolve solve` wrote")
    add("--data", type=Path, required=True, metavar="FILE", help="a table, or an .npz with X, in raw units")
    add("--features", type=arguments.names, metavar="A,B", help="its columns, if they differ from the fitted ones")
    arguments.add_dialect(add)
    arguments.add_memory(add)
    add("--out", type=Path, metavar="FILE.csv", help="write the CSV to this new file")


def _predict(args: argparse.Namespace) -> None:
    from varsolve.files import replacing
    from varsolve.io.data import DIALECT, load_inputs
    from varsolve.io.predictions import predictions
    from varsolve.io.solutions import load_solution
    from varsolve.report import unlike_fitted

    solution = load_solution(args.solution, max_memory=args.max_memory)
    options = arguments.given(args, ["features", *DIALECT])
    rows, X = load_inputs(args.data, solution.origin, args.max_memory, **options)
    with concerning(args.data.name):
        text, gaps = predictions(solution, rows, X, printable if args.out is None else str)
    if args.out is None:
        sys.stdout.write(text)
    else:
        content = text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the mark
        if args.out.exists() and args.out.read_bytes() != content:
            raise InputError(f"{args.out} exists and holds something else; remove it or choose another name")
        args.out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(args.out) as file:
            file.write(content)
    if warning := unlike_fitted(solution, X.reshape(len(X), -1)):
        print(f"varsolve: warning: {printable(warning)}", file=sys.stderr)
    if gaps:
        print(f"varsolve: {gaps:,} of {len(rows):,} rows have a gap in the features, and no label", file=sys.stderr)
