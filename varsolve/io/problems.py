"""Problem files, in TOML. `docs/formats.md` describes them."""

import inspect
import tomllib
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError, concerning
from varsolve.files import read_bytes
from varsolve.io.data import CHOICES, load_data, refuse_unused
from varsolve.io.shapes import SHAPES, Component
from varsolve.problem import DensityFunction, Problem

FORMAT_VERSION = 1
PERTURBATION = ("eps", "norm", "closed", "kernel")
SETTINGS = ("psi", "p", "objective", "loss", "method", "tol", "mesh", "cells_per_eps")
_KEYS = ("version", "description", "classes", "bounds", "density", "atom", *PERTURBATION, *SETTINGS)
_DATA = (".npz", ".csv", ".tsv", ".dat", ".data")
_BYTES_PER_BYTE = 40  # the memory that parsed TOML takes
_MOST_OUTSIDE = 0.01  # the share of a component that the bounds may cut off unasked, since tails never end


def named_problems() -> dict[str, Path]:
    """Return the files that ship with varsolve, by name."""
    package = Path(__file__).parents[1]
    folder = package / "problems" if (package / "problems").is_dir() else package.parent / "problems"  # wheel, checkout
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_problem(name_or_path: str | PathLike[str], *, max_memory: float | None = None, **options: Any) -> Problem:
    """Return a named problem, or the one in a .toml file, an .npz file or a table.

    `eps`, `norm`, `closed` and `kernel` replace a problem file's own. A data file needs `eps`, and takes the options of
    `Problem.from_csv`.
    """
    path, named = Path(name_or_path), named_problems()
    if isinstance(name_or_path, str) and (name_or_path in named or not (path.suffix or path.is_file())):
        path = named[checks.one_of(name_or_path, named, "problem")]
    checks.keys(options, PERTURBATION + CHOICES, what="option")
    options = {key: value for key, value in options.items() if value is not None}
    if path.suffix.lower() in _DATA:
        return load_data(path, max_memory, **options)
    refuse_unused(options, CHOICES, "a problem file, only on --data")
    content = _read_toml(path, max_memory)
    with concerning(path.name):
        return replace(_from_table(content, options), name=path.stem)


def _read_toml(path: Path, max_memory: float | None) -> dict[str, Any]:
    content = read_bytes(path, max_memory, _BYTES_PER_BYTE)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _check_keys(
    table: Collection[str], allowed: Collection[str], required: Collection[str] = (), where: str = ""
) -> None:
    for key in table:
        if where and key in _KEYS and key not in allowed:
            raise InputError(f"the key {key!r} is inside a {where}table; move it above the first table")
    checks.keys(table, allowed, required, f"{where}key")


def _from_table(content: dict[str, Any], perturbation: dict[str, Any]) -> Problem:
    if content.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"it has format version {content['version']!r}, but this varsolve reads {FORMAT_VERSION}")
    table = content | perturbation
    _check_keys(table, _KEYS, ["eps", "bounds"] if "density" in table else ["eps"])
    options = {key: table[key] for key in PERTURBATION if key in table}
    classes = table.get("classes", [0, 1])
    if not isinstance(classes, list) or len(classes) != 2:
        raise InputError("classes must be a list of two names")
    atoms, components = _entries(table, "atom", classes), _entries(table, "density", classes)
    for _, _, atom in atoms:
        _check_keys(atom, ["x", "class", "weight"], ["x"], "[[atom]] ")
    points = (
        [np.atleast_1d(checks.finite(atom["x"], "x")) for _, _, atom in atoms],
        np.array([classes[label] for label, _, _ in atoms], object),
        [weight for _, weight, _ in atoms],
    )
    if len({x.shape for x in points[0]}) > 1:
        raise InputError("the x of every [[atom]] must have the same number of coordinates")
    if components:
        bounds = checks.bounds(table["bounds"])
        parts = [(label, w, _component(entry, k + 1, bounds)) for k, (label, w, entry) in enumerate(components)]
        rho = (_mixture([(w, part.density) for label, w, part in parts if label == k]) for k in (0, 1))
        problem = Problem.from_densities(next(rho), next(rho), bounds, classes=classes, **options)
        assert problem.densities is not None
        finest = min((part.width for _, w, part in parts if w), default=np.inf)
        problem = replace(problem, densities=replace(problem.densities, finest=finest))
        problem = problem.with_points(*points) if atoms else problem
    elif not atoms:
        raise InputError("there is no data; add an [[atom]] or a [[density]]")
    elif "bounds" in table:
        raise InputError("bounds has no effect without a [[density]]")
    else:
        problem = replace(Problem.from_points(*points, classes=classes, **options), origin=None)
    settings = {key: table[key] for key in SETTINGS if key in table}
    return replace(problem, description=str(table.get("description", "")), settings=settings)


def _entries(table: dict[str, Any], key: str, classes: list[Any]) -> list[tuple[int, float, dict[str, Any]]]:
    """Return the label, the weight and the table of each [[key]]."""
    entries, result = table.get(key, []), []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"write each {key} as a [[{key}]] table, with double brackets")
    for entry in entries:
        if "class" not in entry:
            raise InputError(f"the [[{key}]] key 'class' is missing from one with the keys {', '.join(entry)}")
        names = classes if entry["class"] in classes else [0, 1]
        if entry["class"] not in names:
            raise InputError(f"unknown class {entry['class']!r}; the classes are {classes[0]!r} and {classes[1]!r}")
        result.append((names.index(entry["class"]), checks.number(entry.get("weight", 1), "weight", zero=True), entry))
    return result


def _component(entry: dict[str, Any], number: int, bounds: np.ndarray) -> Component:
    """Return the component in a [[density]] table, unless the bounds would cut off mass that it does not give up."""
    shape = SHAPES[checks.one_of(entry.get("shape", "gaussian"), SHAPES, "shape")]
    parameters = list(inspect.signature(shape).parameters.values())[1:]
    names, required = [p.name for p in parameters], [p.name for p in parameters if p.default is p.empty]
    _check_keys(entry, ["class", "weight", "shape", "cut_off", *names], required, "[[density]] ")
    if not isinstance(cut_off := entry.get("cut_off", False), bool):
        raise InputError(f"cut_off must be true or false, not {checks.shown(cut_off)}")
    component = shape(len(bounds), **{name: entry[name] for name in names if name in entry})
    X = component.draw(np.random.default_rng(0))
    if not cut_off and (outside := (X.clip(*bounds.T) != X).any(axis=1).mean()) > _MOST_OUTSIDE:
        span = ", ".join(f"[{low:.3g}, {high:.3g}]" for low, high in zip(X.min(axis=0), X.max(axis=0), strict=True))
        raise InputError(
            f"about {outside:.0%} of [[density]] number {number} lies outside bounds; widen them to hold [{span}], "
            "or give it cut_off = true to drop that mass"
        )
    return component


def _mixture(parts: list[tuple[float, DensityFunction]]) -> DensityFunction:
    return lambda x: sum(weight * density(x) for weight, density in parts)
