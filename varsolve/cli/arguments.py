"""The arguments that commands share: a source, settings, and where the results go."""

import argparse
import csv
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varsolve.errors import InputError

if TYPE_CHECKING:
    from varsolve.problem import Problem


def _size(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 4GB")
    return float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")


def fraction(text: str) -> float:
    """Parse a number, or a ratio such as 8/255."""
    above, bar, below = text.partition("/")
    if bar and not float(below):
        raise ValueError(text)
    return float(above) / float(below if bar else 1)


def names(text: str) -> list[str]:
    """Parse A,B. A name with a comma goes in double quotes."""
    found = [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not (found and all(found)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as A,B")
    return found


def add_source(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `read_problem` reads the distribution from."""
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1,1 is a value, as it is from Python 3.14 on
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--problem", metavar="NAME|FILE.toml", help="a problem from `varsolve problems`, or your own file")
    add("--data", metavar="FILE.csv|FILE.npz", help="a table, or arrays X, y and weights, or rho0, rho1 and bounds")
    add = parser.add_argument_group("data", "Columns go by name, or by number from 1.").add_argument
    add("--features", type=names, metavar="A,B", help="default: the other columns of numbers, except row numbers")
    add("--label-column", metavar="C", help="the column of classes (default the last)")
    add("--weight-column", metavar="W", help="the column of each row's weight")
    add("--classes", type=names, metavar="NEG,POS", help="class 0 and class 1; rows of other classes are left out")
    add("--standardize", action="store_true", default=None, help="eps is in standard deviations of each feature")
    add_dialect(add)


def add_dialect(add: Callable[..., Any]) -> None:
    """Add the flags for a table that does not show how it is written."""
    add("--delimiter", metavar="CHAR|tab|space", help="between cells (default: detected)")
    add("--decimal", metavar=".|,", help="the decimal mark (default: what the numbers show)")


def add_memory(add: Callable[..., Any]) -> None:
    """Add --max-memory."""
    add("--max-memory", type=_size, metavar="SIZE", help="refuse a job that needs more (default 80%% of the machine)")


def add_test(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `read_problems` reads the held-out rows from."""
    group = parser.add_argument_group("held-out rows")
    add = group.add_mutually_exclusive_group().add_argument
    add("--test", type=Path, metavar="FILE", help="also score the classifier on these rows, laid out like --data")
    add("--test-fraction", type=float, metavar="F", help="or on this share of each class, which is then not fitted")
    group.add_argument("--seed", type=int, help="chooses that share (default 0)")


def add_settings(parser: argparse.ArgumentParser, number: Callable[[str], Any] = fraction) -> None:
    """Add the settings. `number` parses the values of --p and --eps."""
    add = parser.add_argument_group("settings", "Flags replace a problem file's settings.").add_argument
    add("--psi", metavar="cvar|linear|step|ess-sup|adversarial", help="how wrong perturbations count (default cvar)")
    add("--p", type=number, help="under cvar or step, a point is lost once this share of them is wrong (default 0.05)")
    add("--eps", type=number, help="the radius of the perturbations, in the data's units")
    add("--norm", metavar="1|2|inf", help="their norm (default 2)")
    add("--closed", action="store_true", default=None, help="closed balls instead of open ones")
    add("--kernel", metavar="uniform|gaussian|remark11", help="their distribution (default uniform)")
    add("--objective", metavar="modified|original|max", help="modified, the default, also counts the point itself")
    add(
        "--loss",
        metavar="zero-one|logistic|exponential|hinge|squared|sigmoid",
        help="of the margin (default zero-one, the error rate); logistic is in nats",
    )
    add("--method", metavar="auto|cut|cvxpy|gradient", help="the solver (default auto, which is cut)")
    add("--mesh", type=int, metavar="N", help="a uniform mesh with N cells along the data's longest side")
    add("--cells-per-eps", type=float, metavar="K", help="a uniform mesh with K cells across eps")
    add("--tol", type=float, help="the largest gap that counts as optimal (default 1e-6)")
    add_memory(add)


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


def given(args: argparse.Namespace, keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of those of these flags that were given."""
    return {key: value for key in keys if (value := getattr(args, key, None)) is not None}


def read_problem(args: argparse.Namespace, eps: float | None) -> "Problem":
    """Return the problem that the flags describe, with this ε if it is not None."""
    from varsolve.io.data import CHOICES, load_data
    from varsolve.io.problems import PERTURBATION, load_problem

    options = given(args, PERTURBATION + CHOICES) | ({} if eps is None else {"eps": eps})
    if args.data is None:
        problem = load_problem(args.problem, max_memory=args.max_memory, **options)
    elif args.data.lower().endswith(".toml"):
        raise InputError("--data takes a table or an .npz; give a problem file as --problem")
    else:
        problem = load_data(Path(args.data), args.max_memory, **options)
    psi = args.psi or problem.settings.get("psi")
    if psi == "adversarial" and args.kernel:
        raise InputError("--kernel has no effect with psi 'adversarial', which takes the worst point of the ball")
    if args.closed and psi != "adversarial" and not problem.kernel.on_data:
        raise InputError("--closed has no effect here: only psi 'adversarial' and kernel 'remark11' see a ball's edge")
    return problem


def read_problems(args: argparse.Namespace, eps: float | None) -> "tuple[Problem, Problem | None]":
    """Return the problem to fit, and that of the held-out rows if there are any."""
    from varsolve.io.data import DIALECT, load_test

    if args.seed is not None and args.test_fraction is None:
        raise InputError("--seed has no effect without --test-fraction")
    problem = read_problem(args, eps)
    if args.test_fraction is not None:
        return problem.split(args.test_fraction, args.seed or 0)
    return problem, args.test and load_test(problem, args.test, args.max_memory, **given(args, DIALECT))


def read_settings(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `solve`, with None for each flag that was left out."""
    from varsolve.io.problems import SETTINGS

    return {key: getattr(args, key) for key in (*SETTINGS, "max_memory")}


def default_folder(args: argparse.Namespace, words: list[str], settings: object) -> Path:
    """Return results/SOURCE-WORDS-DIGEST. The digest covers the files, the choices made in them, and `settings`."""
    from varsolve.io.data import CHOICES
    from varsolve.io.problems import named_problems

    source = named_problems().get(args.problem) or Path(args.problem or args.data)
    digest = hashlib.sha256(repr([settings, given(args, [*CHOICES, "test_fraction", "seed"])]).encode())
    for path in source, *given(args, ["test"]).values():
        if not path.is_file():  # a pipe cannot be read again, so its run gets a folder of its own
            digest.update(os.urandom(8))
            continue
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    chosen = [*(args.classes or ()), *(args.features if len(args.features or ()) in (1, 2) else ())]
    labels = [re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:16] for name in chosen]
    return Path("results") / "-".join(filter(None, [source.stem[:40], *labels, *words, digest.hexdigest()[:8]]))
