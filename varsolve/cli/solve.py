"""`varsolve solve` and `varsolve problems`."""

import argparse
import json
from typing import Any

from varsolve.cli import arguments


def register(commands: Any) -> None:
    """Add the two commands to a parser's subparsers."""
    commands.add_parser("problems", help="list the named problems").set_defaults(run=_problems)
    about = "find the optimal robust classifier, and prove it"
    solve = commands.add_parser("solve", help=about, description=about, allow_abbrev=False)
    solve.set_defaults(run=_solve)
    arguments.add_source(solve)
    arguments.add_test(solve)
    arguments.add_settings(solve)
    arguments.add_output(solve)


def _problems(args: argparse.Namespace) -> None:
    from varsolve.io.problems import load_problem, named_problems

    for name in named_problems():
        problem = load_problem(name)
        print(f"{name:<14}{problem.dimension}-D  {problem.description}")


def _solve(args: argparse.Namespace) -> None:
    from varsolve.io.problems import PERTURBATION, SETTINGS
    from varsolve.report import describe
    from varsolve.solver import solve

    (problem, test), settings = arguments.read_problems(args, args.eps), arguments.read_settings(args)
    solution = solve(problem, **settings)
    summary = solution.summary()
    words = [solution.psi, *(f"{key}{summary[key]:g}" for key in ("p", "eps") if summary[key] is not None)]
    folder = args.out or arguments.default_folder(args, words, [summary[key] for key in PERTURBATION + SETTINGS])
    files = [solution.save(folder) / "summary.json", folder / "solution.npz"]
    picture = folder / "classifier.png"
    picture.unlink(missing_ok=True)  # it would show an earlier solution
    if not args.no_plot:
        from varsolve.plot import save_picture

        save_picture(solution, picture)
        files.append(picture)
    lines: list[str] = []
    if test:
        from varsolve.scoring import held_out, report, result

        tested = held_out(problem, solution, test, **settings)
        summary, lines = summary | result.held_out_summary(tested), report.held_out_lines(tested)
    print(json.dumps(summary) if args.json else describe(solution, files, lines))
