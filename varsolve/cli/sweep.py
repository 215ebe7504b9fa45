"""`varsolve sweep`."""

import argparse
import json
import logging
import math
import re
import sys
from typing import Any

from varsolve.cli import arguments
from varsolve.errors import InputError
from varsolve.text import printable


def _values(text: str) -> list[float]:
    """Parse A,B,... or START:STOP:COUNT[:log]. Both ends are included."""
    try:
        if ":" not in text:
            if re.search(r",\s*0\d", text):
                raise argparse.ArgumentTypeError(f"{text!r} seems to have a decimal comma; write 0.05, not 0,05")
            return [arguments.fraction(part) for part in text.split(",")]
        first, last, many, *scale = text.split(":")
        start, stop, count = arguments.fraction(first), arguments.fraction(last), int(many)
        if scale not in ([], ["log"]) or not math.isfinite(stop - start):
            raise ValueError
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a list A,B,... nor START:STOP:COUNT[:log]") from None
    if count < 2 and (count, start) != (1, stop):
        raise argparse.ArgumentTypeError(f"COUNT must be at least 2 in {text!r}")
    from varsolve.sweeps import refuse_if_many

    refuse_if_many(count)
    if scale and min(start, stop) <= 0:
        raise argparse.ArgumentTypeError(f"START and STOP must be above 0 in {text!r}")
    shares = (k / (count - 1) for k in range(1, count - 1))
    inner = (start ** (1 - t) * stop**t if scale else start + t * (stop - start) for t in shares)
    return [start, *(float(f"{value:.14g}") for value in inner), stop]  # 0.3, as typed, not 0.30000000000000004


class _Counting(logging.Filter):
    """Puts the number of finished points before each message of the solver."""

    count = "first point"

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name == "varsolve.sweeps":
            self.count = record.getMessage()
        else:
            record.msg = f"{self.count}; {record.msg}"
        return True


def register(commands: Any) -> None:
    """Add the command to a parser's subparsers."""
    about = "trace the optimum over p, eps or both"
    details = f"{about}. --p and --eps take a list such as 0.01,0.1 or a range START:STOP:COUNT[:log]."
    parser = commands.add_parser("sweep", help=about, description=details, allow_abbrev=False)
    parser.set_defaults(run=_sweep)
    arguments.add_source(parser)
    arguments.add_settings(parser, _values)
    arguments.add_output(parser)
    add = parser.add_argument_group("sweep", "Run the same command again to go on after an interruption.").add_argument
    add("--jobs", type=int, metavar="N", help="solve in N processes at once (default 1)")
    add("--no-distances", action="store_true", help="do not look for the nearest adversarial and Bayes minimisers")


def _sweep(args: argparse.Namespace) -> None:
    if args.p is None and args.eps is None:
        raise InputError("a sweep needs --p, --eps or both, such as --p 0.001:10:20:log")
    from varsolve.io.problems import PERTURBATION, SETTINGS
    from varsolve.sweeps import sweep
    from varsolve.sweeps.report import describe

    problem, settings = arguments.read_problem(args, args.eps and args.eps[0]), arguments.read_settings(args)
    words = ["sweep", *(key for key in ("p", "eps") if len(getattr(args, key) or ()) > 1)]
    flags = [getattr(args, key) for key in (*PERTURBATION, *SETTINGS, "no_distances")]
    folder = args.out or arguments.default_folder(args, words, flags)
    for handler in logging.getLogger("varsolve").handlers:
        handler.addFilter(_Counting())
    try:
        result = sweep(problem, eps=args.eps, jobs=args.jobs, out=folder, distances=not args.no_distances, **settings)
    except KeyboardInterrupt as error:
        if kept := len(getattr(error, "finished", ())):
            print(f"varsolve: {printable(folder)} keeps {kept} points; run this again to go on", file=sys.stderr)
        raise
    files = [folder / "sweep.csv", folder / "sweep.json"]
    if not args.no_plot:
        from varsolve.plot.sweep import save_picture

        files.append(folder / "sweep.png")
        save_picture(result, files[-1])
    print(json.dumps(result.summary()) if args.json else describe(result, files))
