"""`varsolve figures`."""

import argparse
from pathlib import Path
from typing import Any

from varsolve.figures import FIGURES, save_figures
from varsolve.text import printable


def register(commands: Any) -> None:
    """Add the command to a parser's subparsers."""
    about = "compute and draw the paper's examples, as PNG and PDF"
    parser = commands.add_parser(
        "figures",
        help=about,
        description=about,
        epilog="figures:\n" + "\n".join(f"  {name:<14}{shows}" for name, shows in FIGURES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="the figures to draw (default all)")
    parser.add_argument("--out", type=Path, default="figures", metavar="DIR", help="where they go (default figures)")
    parser.set_defaults(run=_figures)


def _figures(args: argparse.Namespace) -> None:
    for path in save_figures(args.names or FIGURES, args.out):
        print(printable(path), flush=True)
