"""`varsolve net train`, `evaluate` and `table`."""

import argparse
import json
import os
from dataclasses import asdict
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any

from varsolve.errors import InputError
from varsolve.text import printable


def _number(text: str) -> float:
    try:
        return float(Fraction(text)) if "/" in text else float(text)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.3 or 8/255") from None


def register(commands: Any) -> None:
    """Add the command to a parser's subparsers."""
    about = "train networks on the probabilistically robust objective, and evaluate them"
    actions = commands.add_parser("net", help=about, description=about).add_subparsers(required=True, metavar="ACTION")

    def action(name: str, run: Any, about: str) -> argparse.ArgumentParser:
        # Flags that are left out stay out of the namespace, so that each default is written once, in the library.
        parser = actions.add_parser(
            name, help=about, description=about, allow_abbrev=False, argument_default=argparse.SUPPRESS
        )
        parser.set_defaults(run=run)
        parser.add_argument("--device", metavar="auto|cpu|cuda", help="auto, the default, takes a GPU if there is one")
        parser.add_argument("--data-dir", metavar="DIR", help="where data sets are, or go (default data, or the run's)")
        return parser

    train = action("train", _train, "train a network")
    add = train.add_argument_group("data and network").add_argument
    add("--dataset", metavar="mnist|fashion-mnist|cifar10|FILE.npz", help="a file holds X and y")
    add("--classes", metavar="A,B", help="keep only these classes")
    add("--limit", type=int, metavar="N", help="train on the first N rows only")
    add("--no-clamp", dest="clamp", action="store_false", help="the inputs are not pixels in [0, 1]")
    add("--arch", metavar="cnn|resnet18|mlp|module:factory", help="the network (default the paper's for the data)")
    add = train.add_argument_group("objective").add_argument
    add("--algorithm", metavar="m-prl|prl|erm|pgd", help="(default m-prl)")
    add("--p", type=_number, help="the share of the worst draws that is averaged, in (0, 1] (default 0.1)")
    add("--eps", type=_number, help="the radius of the max-norm ball, such as 0.3 or 8/255 (default the paper's)")
    add("--samples", type=int, metavar="M", help="draws for each input (default 20)")
    add("--cvar", metavar="exact|algorithm1|authors", help="(default exact, and authors in the paper's recipe)")
    add = train.add_argument_group("optimisation", "Flags replace the recipe's settings.").add_argument
    add("--recipe", metavar="fast|paper", help="(default fast)")
    add("--epochs", type=int, metavar="N")
    add("--batch-size", type=int, metavar="B", help="over all processes")
    add("--lr", type=_number, help="the largest learning rate")
    add("--seed", type=int, metavar="S", help="(default 0)")
    add("--precision", metavar="auto|fp32|bf16", help="auto, the default, is bf16 where the hardware has it")
    add("--compile", metavar="auto|off|graph|full", help="a CUDA graph of the step, or with full also torch.compile")
    add = train.add_argument_group("output").add_argument
    add("--out", metavar="DIR", help="the run's folder (default results/DATASET-SETTINGS)")
    add("--resume", action="store_true", help="continue the run from its last whole epoch")

    add = action("evaluate", _evaluate, "Clean, Adv, Aug and ProbAcc of a run, and its histograms").add_argument
    add("folder", metavar="DIR")
    add("--split", metavar="test|validation", help="(default test)")
    add("--eps", type=_number, help="(default the run's)")
    add("--attack", metavar="module:function", help="your own attack(model, x, y, eps) in place of PGD")
    add("--draws", type=int, metavar="N", help="random perturbations of each input (default 100)")
    add("--limit", type=int, metavar="N", help="use the first N rows only")
    add("--precision", metavar="auto|fp32|bf16", help="(default fp32)")
    add("--no-plot", dest="plot", action="store_false", help="save no histograms")
    add("--json", action="store_true", help="print one JSON object instead of the summary")

    add = action("table", _table, "finished runs beside Table 1 of the paper").add_argument
    add("folders", nargs="+", type=Path, metavar="DIR")
    add("--json", action="store_true", help="print one JSON object instead of the table")


def _library(module: str) -> Any:
    try:
        return import_module(f"varsolve.training.{module}")
    except ModuleNotFoundError as error:
        raise InputError(error) from None


def _options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name not in ("run", "json")}


def _train(args: argparse.Namespace) -> None:
    folder = _library("launch").train(**_options(args))
    if os.environ.get("RANK", "0") == "0":
        print(printable(folder))


def _evaluate(args: argparse.Namespace) -> None:
    result = _library("results").evaluate_run(**_options(args))
    print(json.dumps(result) if "json" in args else _describe(result))


def _describe(result: dict[str, Any]) -> str:
    intervals = result["intervals"]
    figures = {name.capitalize(): (result[name], intervals[name]) for name in ("clean", "adv", "aug")}
    figures |= {f"ProbAcc({rho})": (value, intervals["prob_acc"][rho]) for rho, value in result["prob_acc"].items()}
    lines = ["{n:,} {split} rows, eps={eps:.4g}, {draws} draws each, on {device}".format(**result), ""]
    lines.append(f"{'':16}{'%':>6}   95% interval")
    for name, (value, (low, high)) in figures.items():
        note = f"   an upper estimate, by {result['attack']}" * (name == "Adv")
        lines.append(f"  {name:14}{value:6.2f}   {low:.2f} to {high:.2f}{note}")
    lines.append("")
    for split, counts in result["pathological"].items():
        most = sum(counts[result["draws"] // 2 + 1 :])
        lines.append(f"{split}: {sum(counts):,} misclassified, {most:,} of them pathological (most draws right)")
    return "\n".join(map(printable, [*lines, f"Saved {' and '.join(result['files'])}"]))


def _table(args: argparse.Namespace) -> None:
    module = _library("table")
    rows = module.table(**_options(args))
    print(json.dumps({"rows": list(map(asdict, rows))}) if "json" in args else module.markdown(rows))
