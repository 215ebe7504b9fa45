"""The examples of [G] and [S] as computed figures, and the pictures of some named problems.

A figure is an entry in `FIGURES` and a module of that name, whose `numbers()` computes what its `draw()` shows.
"""

import logging
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

from varsolve.errors import InputError

log = logging.getLogger(__name__)

_PROBLEMS = ("two_points", "gaussians", "moons", "shell")
FIGURES = {
    "figure1": "a spike that only the modified objective pays for",
    "example1": "ever finer stripes, their soft limit, and its superlevel set",
    "example4": "one set on which the two objectives differ as p -> 0",
    "example5": "a minimiser of both limits that fails adversarial training",
    "limits": "both optima and their classifiers, from p -> 0 to p -> infinity",
    "perimeter": "ProbPer/eps tends to a weighted local perimeter",
    "meta_theorem": "descending S, T <= S, and the risks of superlevel sets",
    "minimax": "the optimal attack, and the minimisers of several losses from one function",
    "transfer": "that one attack on several trained models",
    **dict.fromkeys(_PROBLEMS, "the solution of the named problem"),
}


def save_figures(names: Iterable[str], folder: Path) -> Iterator[Path]:
    """Write NAME.png and NAME.pdf into a folder for each name, and yield each path once it is there."""
    from varsolve import checks
    from varsolve.figures import files, gallery, style

    names = [checks.one_of(name, FIGURES, "figure") for name in dict.fromkeys(names)]
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out must be a folder, but {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        log.info("drawing %s", name)
        with style.context(paper=name not in _PROBLEMS):
            figure = gallery.draw(name) if name in _PROBLEMS else import_module(f"{__name__}.{name}").draw()
            paths = files.save(figure, folder / name)
        yield from paths
