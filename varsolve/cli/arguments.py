"""The arguments that commands share: a source, settings, and where the results go."""

import argparse
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varsolve.errors import InputError

if TYPE_CHECKING:
    from varsolve.problem import Problem


def _size(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 4GB")
    return float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")


def add_source(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `read_problem` reads the distribution from."""
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--problem", metavar="NAME|FILE.toml", help="a problem from `varsolve problems`, or your own file")
    add("--data", metavar="FILE.npz", help="arrays X, y and optionally weights, or rho0, rho1 and bounds")


def add_settings(parser: argparse.ArgumentParser, number: Callable[[str], Any] = float) -> None:
    """Add the settings. `number` parses the values of --p and --eps."""
    add = parser.add_argument_group("settings", "Flags replace a problem file's settings.").add_argument
    add("--psi", metavar="cvar|linear|step|ess-sup|adversarial", help="how wrong perturbations count (default cvar)")
    add("--p", type=number, help="under cvar or step, a point is lost once this share of them is wrong (default 0.05)")
    add("--eps", type=number, help="the radius of the perturbations, in the data's units")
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


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that writes a folder."""
    add = parser.add_argument_group("output").add_argument
    add("--out", type=_folder, metavar="DIR", help="where the files go (default results/SOURCE-SETTINGS)")
    add("--no-plot", action="store_true", help="save no picture")
    add("--json", action="store_true", help="print one JSON object instead of the summary")


def _folder(text: str) -> Path:
    if (path := Path(text)).exists() and not path.is_dir():
        raise argparse.ArgumentTypeError(f"--out must be a folder, but {path} is a file")
    return path


def read_problem(args: argparse.Namespace, eps: float | None) -> "Problem":
    """Return the problem that the flags describe, with this ε if it is not None."""
    from varsolve.io.problems import PERTURBATION, load_problem

    source = args.problem or args.data or ""
    if args.data is not None and Path(source).suffix.lower() != ".npz":
        raise InputError(f"--data takes an .npz file, not {source!r}")
    problem = load_problem(source, **{key: getattr(args, key) for key in PERTURBATION} | {"eps": eps})
    psi = args.psi or problem.settings.get("psi")
    if psi == "adversarial" and args.kernel:
        raise InputError("--kernel has no effect with psi 'adversarial', which takes the worst point of the ball")
    if args.closed and psi != "adversarial" and not problem.kernel.on_data:
        raise InputError("--closed has no effect here: only psi 'adversarial' and kernel 'remark11' see a ball's edge")
    return problem


def read_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `solve`, with None for each flag that was left out."""
    from varsolve.io.problems import SETTINGS

    return {key: getattr(args, key) for key in (*SETTINGS, "max_memory")}


def default_folder(args: argparse.Namespace, words: list[str], settings: object) -> Path:
    """Return results/SOURCE-WORDS-DIGEST, where a digest of the source and of `settings` tells runs apart."""
    from varsolve.io.problems import named_problems

    name = args.problem or args.data
    source = named_problems().get(name, Path(name))
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(repr(settings).encode())
    return Path("results") / "-".join([source.stem, *words, digest.hexdigest()[:8]])
