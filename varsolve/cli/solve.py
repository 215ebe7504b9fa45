"""`varsolve solve` and `varsolve problems`."""

import argparse
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from varsolve.errors import InputError


def _size(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 4GB")
    return float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")


def register(commands: Any) -> None:
    """Add the two commands to a parser's subparsers."""
    commands.add_parser("problems", help="list the named problems").set_defaults(run=_problems)
    about = "find the optimal robust classifier, and prove it"
    solve = commands.add_parser("solve", help=about, description=about, allow_abbrev=False)
    solve.set_defaults(run=_solve)

    add = solve.add_mutually_exclusive_group(required=True).add_argument
    add("--problem", metavar="NAME|FILE.toml", help="a problem from `varsolve problems`, or your own file")
    add("--data", metavar="FILE.npz", help="arrays X, y and optionally weights, or rho0, rho1 and bounds")

    add = solve.add_argument_group("settings", "Flags replace a problem file's settings.").add_argument
    add("--psi", metavar="cvar|linear|ess-sup|adversarial", help="how wrong perturbations count (default cvar)")
    add("--p", type=float, help="under cvar, a point is lost once this share of them is wrong (default 0.05)")
    add("--eps", type=float, help="the radius of the perturbations, in the data's units")
    add("--norm", metavar="1|2|inf", help="their norm (default 2)")
    add("--closed", action="store_true", default=None, help="closed balls instead of open ones")
    add("--kernel", metavar="uniform|gaussian|remark11", help="their distribution (default uniform)")
    add("--objective", metavar="modified|original|max", help="modified, the default, also counts the point itself")
    add("--loss", metavar="zero-one", help="the loss")
    add("--method", metavar="auto|cut|cvxpy|gradient", help="the solver (default auto, which is cut)")
    add("--mesh", type=int, metavar="N", help="a uniform mesh with N cells along the data's longest side")
    add("--cells-per-eps", type=float, metavar="K", help="a uniform mesh with K cells across eps")
    add("--tol", type=float, help="the largest gap that counts as optimal (default 1e-6)")
    add("--max-memory", type=_size, metavar="SIZE", help="refuse a job that needs more (default 80%% of the machine)")

    add = solve.add_argument_group("output").add_argument
    add("--out", type=Path, metavar="DIR", help="where the files go (default results/SOURCE-SETTINGS)")
    add("--no-plot", action="store_true", help="save no picture")
    add("--json", action="store_true", help="print one JSON object instead of the summary")


def _problems(args: argparse.Namespace) -> None:
    from varsolve.io.problems import load_problem, named_problems

    for name in named_problems():
        problem = load_problem(name)
        print(f"{name:<14}{problem.dimension}-D  {problem.description}")


def _solve(args: argparse.Namespace) -> None:
    from varsolve.io.problems import PERTURBATION, SETTINGS, load_problem, named_problems
    from varsolve.report import describe
    from varsolve.solver import solve

    source = args.problem or args.data or ""
    if args.data is not None and Path(source).suffix.lower() != ".npz":
        raise InputError(f"--data takes an .npz file, not {source!r}")
    problem = load_problem(source, **{key: getattr(args, key) for key in PERTURBATION})
    psi = args.psi or problem.settings.get("psi")
    if psi == "adversarial" and args.kernel:
        raise InputError("--kernel has no effect with psi 'adversarial', which takes the worst point of the ball")
    if args.closed and psi != "adversarial" and not problem.kernel.on_data:
        raise InputError("--closed has no effect here: only psi 'adversarial' and kernel 'remark11' see a ball's edge")
    if args.out is not None and args.out.exists() and not args.out.is_dir():
        raise InputError(f"--out must be a folder, but {args.out} is a file")

    solution = solve(problem, max_memory=args.max_memory, **{key: getattr(args, key) for key in SETTINGS})
    summary = solution.summary()
    settings = {key: summary[key] for key in PERTURBATION + SETTINGS}
    folder = args.out or _default_folder(named_problems().get(source, Path(source)), settings)
    files = [solution.save(folder) / "summary.json", folder / "solution.npz"]
    picture = folder / "classifier.png"
    picture.unlink(missing_ok=True)  # it would show an earlier solution
    if not args.no_plot:
        from varsolve.plot import save_picture

        save_picture(solution, picture)
        files.append(picture)
    print(json.dumps(summary) if args.json else describe(solution, files))


def _default_folder(source: Path, settings: dict[str, Any]) -> Path:
    """Return a folder named after the main settings. A digest of the source and of all settings tells runs apart."""
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(repr(list(settings.values())).encode())
    numbers = [f"{key}{settings[key]:g}" for key in ("p", "eps") if settings[key] is not None]
    return Path("results") / "-".join([source.stem, settings["psi"], *numbers, digest.hexdigest()[:8]])
