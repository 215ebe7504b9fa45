"""`varsolve score`."""

import argparse
import json
from pathlib import Path
from typing import Any

from varsolve.cli import arguments


def register(commands: Any) -> None:
    """Add the command to a parser's subparsers."""
    about = "measure how far a classifier is from the best possible"
    score = commands.add_parser("score", help=about, description=about, allow_abbrev=False)
    score.set_defaults(run=_score)
    arguments.add_source(score)
    arguments.add_test(score)
    arguments.add_settings(score)
    group = score.add_argument_group("classifier", "Give one of these.")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--solution", type=Path, metavar="DIR", help="a folder that `varsolve solve` wrote")
    add("--run", dest="network", type=Path, metavar="DIR", help="a two-class run of `varsolve net train`")
    add("--linear", type=_rule, metavar="W1,...,Wd,B", help="class 1 where w.x + b > 0, in the data's raw units")
    score.add_argument("--json", action="store_true", help="print one JSON object instead of the summary")


def _rule(text: str) -> tuple[list[float], float]:
    try:
        *w, b = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 1,-0.5,2") from None
    return w, b


def _score(args: argparse.Namespace) -> None:
    from varsolve.io.solutions import load_solution
    from varsolve.scoring import score
    from varsolve.scoring.report import describe

    problem, test = arguments.read_problems(args, args.eps)
    classifier = load_solution(args.solution) if args.solution else args.network or args.linear
    result = score(problem, classifier, test=test, **arguments.read_settings(args))
    print(json.dumps(result.summary()) if args.json else describe(result))
