"""Saved solutions. `docs/formats.md` describes the file."""

import json
import math
import operator
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from varsolve.archives import read_sealed, write_sealed
from varsolve.attacks import FullAttack
from varsolve.blocks import slices
from varsolve.errors import InputError
from varsolve.files import replacing
from varsolve.geometry import Ball
from varsolve.hypotheses import Classifier, as_hypothesis
from varsolve.origin import Origin
from varsolve.sites import KINDS
from varsolve.solution import ARRAYS, DERIVED, Solution
from varsolve.surrogate import Levels

FORMAT_VERSION = 1


def save_solution(solution: Solution, folder: Path) -> None:
    """Write `solution.npz` and `summary.json` into a folder, each whole or not at all."""
    layout: Any = solution.layout  # every kind is a dataclass
    sections = {
        "layout": {field.name: getattr(layout, field.name) for field in fields(layout)},
        "levels": vars(solution.levels) if solution.levels else {},
        **{name: part.arrays() for name in ("attack", "classifier", "origin") if (part := getattr(solution, name))},
    }
    arrays: dict[str, Any] = {name: getattr(solution, name) for name in ARRAYS}
    arrays |= {f"{section}.{name}": value for section, part in sections.items() for name, value in part.items()}
    if "layout.atoms" in arrays:
        arrays |= _as_pixels(arrays["layout.atoms"])
    kind, summary = next(name for name, kind in KINDS.items() if type(layout) is kind), solution.summary()
    header = json.dumps({"summary": summary, "layout": kind, "history": solution.history})
    folder.mkdir(parents=True, exist_ok=True)
    write_sealed(folder / "solution.npz", {"format_version": FORMAT_VERSION, "header": header, **arrays})
    with replacing(folder / "summary.json") as file:
        file.write(json.dumps({"format_version": FORMAT_VERSION} | summary, indent=2).encode() + b"\n")


def _as_pixels(atoms: np.ndarray) -> dict[str, Any]:
    """Return the arrays that hold these atoms in an eighth of the room, if they are bytes or bytes over 255."""
    for divisor in 1, 255:
        pixels, step = np.empty(atoms.shape, np.uint8), 1 + 100_000 // atoms.shape[1]
        for block in (slice(1), *slices(len(atoms), step)):
            pixels[block] = np.rint(atoms[block] * divisor).clip(0, 255)
            if not np.array_equal(pixels[block] / divisor, atoms[block]):
                break
        else:
            return {"layout.atoms": pixels, "pixel_divisor": divisor}
    return {}


def load_solution(dir: str | PathLike[str], hypothesis: Any = None, *, max_memory: float | None = None) -> Solution:
    """Read the solution that `Solution.save` wrote into a folder.

    The file holds a network's weights but no code, so that needs a module of the same layers as `hypothesis`.
    """
    path = Path(dir) / "solution.npz" if Path(dir).is_dir() else Path(dir)
    stored, intact = read_sealed(path, max_memory)
    try:
        if (version := operator.index(stored["format_version"])) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, but this varsolve reads {FORMAT_VERSION}; upgrade it"
            )
        if not intact:
            raise ValueError("its arrays are not those that were saved")
        return _solution(stored, hypothesis)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a varsolve solution, or is damaged ({error})") from None


def _solution(stored: dict[str, np.ndarray], hypothesis: Any) -> Solution:
    def section(name: str) -> dict[str, np.ndarray]:
        return {key.removeprefix(f"{name}."): value for key, value in stored.items() if key.startswith(f"{name}.")}

    header = json.loads(str(stored["header"]))
    if "pixel_divisor" in stored:
        stored["layout.atoms"] = stored["layout.atoms"] / float(stored["pixel_divisor"])
    figures = {key: value for key, value in header["summary"].items() if key not in DERIVED}
    figures |= {key: tuple(figures[key]) for key in ("classes", "notes")}
    figures |= {name: stored[name] for name in ARRAYS}
    figures["norm"] = figures["norm"] and float(figures["norm"])
    figures["standard_risk"] = math.inf if figures["standard_risk"] is None else figures["standard_risk"]
    layout = KINDS[header["layout"]](**{key: value[()] for key, value in section("layout").items()})
    ball = None if figures["eps"] is None else Ball(figures["eps"], figures["norm"], figures["closed"])
    origin = Origin.restored(arrays) if (arrays := section("origin")) else None
    attack = section("attack")
    return Solution(
        **figures,
        layout=layout,
        origin=origin,
        attack=FullAttack.restored(attack, layout, ball, figures["classes"], origin) if attack else None,
        levels=Levels(**arrays) if (arrays := section("levels")) else None,
        history=[(stage, value) for stage, value in header["history"]],
        classifier=_classifier(figures["hypothesis"], hypothesis, section("classifier")),
    )


def _classifier(name: str | None, hypothesis: Any, arrays: dict[str, np.ndarray]) -> Classifier | None:
    if name is None and hypothesis is None:
        return None
    if name == "network" and hypothesis is None:
        raise InputError("this solution is a network; give a module of the same layers as hypothesis")
    classifier = as_hypothesis(name if hypothesis is None else hypothesis)
    if classifier.name != name:
        raise InputError(f"hypothesis has no effect on this solution, which is {name or 'over all classifiers'}")
    return classifier.restored(arrays)
