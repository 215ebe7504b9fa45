"""Finished runs as Table 1 of [G], beside the paper's own figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from varsolve.errors import InputError
from varsolve.text import printable
from varsolve.training.evaluation import RHOS
from varsolve.training.results import evaluate_run
from varsolve.training.run import Record, Run
from varsolve.training.settings import Settings, complete

COLUMNS = ("Clean", "Adv", "Aug", *(f"ProbAcc({rho})" for rho in RHOS))
PAPER = {  # Table 1 of arXiv:2305.18779: means of three runs
    ("mnist", 0.01, "m-prl"): (99.20, 12.19, 99.04, 98.18, 97.69, 96.38),
    ("mnist", 0.01, "prl"): (99.19, 10.76, 98.90, 97.94, 97.38, 95.67),
    ("mnist", 0.1, "m-prl"): (99.28, 14.20, 99.22, 98.70, 98.45, 97.86),
    ("mnist", 0.1, "prl"): (99.32, 8.94, 99.22, 98.70, 98.46, 97.80),
    ("mnist", 0.3, "m-prl"): (99.29, 3.02, 99.21, 98.76, 98.53, 97.95),
    ("mnist", 0.3, "prl"): (99.27, 3.02, 99.22, 98.77, 98.55, 98.01),
    ("mnist", 0.5, "m-prl"): (99.27, 1.80, 99.21, 98.72, 98.44, 97.93),
    ("mnist", 0.5, "prl"): (99.26, 1.68, 99.19, 98.72, 98.47, 97.80),
    ("cifar10", 0.01, "m-prl"): (80.65, 0.15, 78.13, 73.44, 72.13, 68.80),
    ("cifar10", 0.01, "prl"): (81.73, 0.24, 79.16, 74.61, 73.19, 69.96),
    ("cifar10", 0.1, "m-prl"): (88.15, 0.14, 85.96, 82.55, 81.46, 78.81),
    ("cifar10", 0.1, "prl"): (88.28, 0.19, 85.61, 82.21, 81.06, 78.28),
    ("cifar10", 0.3, "m-prl"): (90.43, 11.80, 88.70, 85.17, 83.93, 80.93),
    ("cifar10", 0.3, "prl"): (89.97, 7.20, 88.62, 85.07, 83.75, 80.87),
    ("cifar10", 0.5, "m-prl"): (91.51, 1.93, 88.94, 85.53, 84.18, 81.21),
    ("cifar10", 0.5, "prl"): (90.74, 1.99, 88.94, 85.54, 84.35, 81.57),
}


@dataclass(frozen=True)
class Row:
    """Runs that differ only in their seeds. Figures are by column; `spread` is the standard deviation over seeds."""

    dataset: str
    algorithm: str
    p: float | None
    variant: str
    seeds: list[int]
    mean: dict[str, float]
    spread: dict[str, float] | None
    paper: dict[str, float] | None


def table(folders: Sequence[Path], **options: Any) -> list[Row]:
    """Return the table's rows. Runs that were not evaluated yet are, with `evaluate_run`'s options."""
    groups: dict[str, dict[int, tuple[Run, Record]]] = defaultdict(dict)
    for run in map(Run, dict.fromkeys(folder.resolve() for folder in folders)):
        record = run.record()
        run.require_finished()
        group, seed = groups[repr(record.identity() | {"seed": None})], record.settings.seed
        if seed in group:
            raise InputError(f"{run.folder} and {group[seed][0].folder} have the same settings and seed; give only one")
        group[seed] = run, record
    precisions = {record.precision for group in groups.values() for _, record in group.values()}
    rows = [_row(list(group.values()), len(precisions) > 1, options) for group in groups.values()]
    return sorted(rows, key=lambda row: (row.dataset, row.p or 0, row.algorithm, row.variant))


def _figures(run: Run, options: dict[str, Any]) -> list[float]:
    if not (run.folder / "evaluation.json").exists():
        evaluate_run(run.folder, **options)
    with run.reading("evaluation.json"):
        result = run.read_json("evaluation.json")
        return [result["clean"], result["adv"], result["aug"], *(result["prob_acc"][str(rho)] for rho in RHOS)]


def _row(group: list[tuple[Run, Record]], name_precision: bool, options: dict[str, Any]) -> Row:
    figures = np.array([_figures(run, options) for run, _ in group])
    record = group[0][1]
    settings = record.settings
    changed = _changes(settings)
    same_task = not changed.keys() & {"eps", "classes", "clamp"}
    paper = PAPER.get((settings.dataset, settings.p, settings.algorithm)) if same_task else None
    variant = [settings.recipe, *(f"{name}={value}" for name, value in changed.items())]
    return Row(
        Path(settings.dataset).name,
        settings.algorithm,
        settings.p if settings.uses_cvar else None,
        " ".join(variant + [record.precision] * name_precision),
        sorted(record.settings.seed for _, record in group),
        dict(zip(COLUMNS, figures.mean(0).tolist(), strict=True)),
        dict(zip(COLUMNS, figures.std(0, ddof=1).tolist(), strict=True)) if len(group) > 1 else None,
        dict(zip(COLUMNS, paper, strict=True)) if paper else None,
    )


def _changes(settings: Settings) -> dict[str, Any]:
    """Return the settings that are not the recipe's. A user's data has no ε or network of its own."""
    own = {"eps": settings.eps, "arch": settings.arch} if Path(settings.dataset).suffix else {}
    usual = asdict(complete({"dataset": settings.dataset, "recipe": settings.recipe} | own, images=True))
    changed = own | {name: value for name, value in asdict(settings).items() if value != usual[name]}
    return {name: value for name, value in changed.items() if name not in ("algorithm", "p", "seed")}


def markdown(rows: Sequence[Row]) -> str:
    """Return the table as aligned Markdown."""
    lines = [["data", "p", "algorithm", "recipe", "runs", *COLUMNS]]
    for row in rows:
        head = [row.dataset, f"{row.p:g}" if row.p else "", row.algorithm]
        cells = [f"{row.mean[name]:.2f}" + (f" +- {row.spread[name]:.2f}" if row.spread else "") for name in COLUMNS]
        lines.append([*head, row.variant, str(len(row.seeds)), *cells])
        if row.paper:
            published = [*head, "published", "3", *(f"{value:.2f}" for value in row.paper.values())]
            lines = [line for line in lines if line != published] + [published]
    lines = [[printable(cell).replace("|", r"\|") for cell in line] for line in lines]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
