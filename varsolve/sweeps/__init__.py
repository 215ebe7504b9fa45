"""The optimum as a function of p and ε, between its two Γ-limits."""

import logging
import pickle
import warnings
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from varsolve import checks
from varsolve.errors import InputError, LimitError
from varsolve.limits import BYTES_PER_CELL, Limits
from varsolve.problem import Problem
from varsolve.solution import ARRAYS
from varsolve.solver import Setup, set_up
from varsolve.sweeps import schedule
from varsolve.sweeps.chain import chains
from varsolve.sweeps.result import Sweep, SweepPoint
from varsolve.sweeps.store import Store, place

__all__ = ["Sweep", "SweepPoint", "sweep"]

log = logging.getLogger(__name__)

MAX_POINTS = 10_000


def sweep(
    problem: Problem,
    *,
    p: Any = None,
    eps: Any = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    out: str | PathLike[str] | None = None,
    distances: bool = True,
    **settings: Any,
) -> Sweep:
    """Solve for every pair of p and ε, and set each optimum beside its limits.

        p → 0    min R_adv with open balls, in both objectives       [G] Theorems 6 and 7
        p → ∞    the Bayes risk if modified, and 0 if original       [G] Theorem 8, Remark 13

    Under a surrogate loss the limits are those of that loss. A cloud's distances are computed once for all ε.

    Parameters
    ----------
    p, eps : a number or several; one that is left out has the value that `solve` would use
    jobs : the number of local processes, by default none but this one; a script needs a `__main__` guard for it
    executor : any `concurrent.futures` executor or a Dask client, in place of `jobs`; it is left running
    out : a folder that receives each point as it is finished, and from which the same sweep picks them up again
    distances : whether to find the nearest adversarial and Bayes minimisers
    settings : the other keywords of `solve`

    An exception that ends the sweep, `KeyboardInterrupt` included, has the points so far as its `finished`.

    Examples
    --------
    >>> problem = Problem.from_points([0, 0.8, 2.2], [0, 0, 1], [2, 1, 2], eps=1)
    >>> result = sweep(problem, p=[0.1, 0.5, 3])
    >>> result.column("risk").round(6), round(result[0].adversarial_risk, 6), result[0].bayes_risk
    (array([0.2 , 0.12, 0.02]), 0.2, 0.0)
    """
    workers = schedule.workers(jobs, executor)
    memory = settings.get("max_memory")
    if isinstance(workers, int) and memory is None:
        settings["max_memory"] = Limits().memory / workers
    setups = _grid(problem, _values(p, "p"), _values(eps, "eps"), settings)
    store = None if out is None else Store(Path(out), setups[-1], distances)
    points = store.load(setups) if store else {}
    rest = [setup for setup in setups if place(setup) not in points]

    def finished() -> Sweep:
        return Sweep(tuple(points[key] for key in map(place, setups) if key in points), len(points) == len(setups))

    try:
        with closing(schedule.run(chains(rest, distances), workers)) as arriving:
            for point in arriving:
                points[point.eps, point.p] = point
                if store:
                    store.keep(point)
                log.info("%d of %d points finished", len(points), len(setups))
                if len(points) < len(setups):
                    _require_room(point, len(setups), Limits() if memory is None else Limits(memory))
    except BaseException as error:
        vars(error)["finished"] = finished()
        raise
    finally:
        if store and points:
            finished().save(store.folder)
    result = finished()
    if advice := [text for setup, point in zip(setups, result, strict=True) if (text := setup.advice(point.solution))]:
        warnings.warn(f"{len(advice)} of {len(result)} points are not proved optimal, first: {advice[0]}", stacklevel=2)
    return result


def _require_room(point: SweepPoint, count: int, limits: Limits) -> None:
    """Refuse unless this many points like the given one can be kept while another is solved."""
    layout = {name: value for name, value in vars(point.layout).items() if name != "atoms"}  # which all points share
    parts = [getattr(point, name) for name in ARRAYS], point.levels, layout, point.attack and point.attack.flows
    buffers: list[pickle.PickleBuffer] = []  # in which arrays are measured without being copied
    each = len(pickle.dumps(parts, 5, buffer_callback=buffers.append)) + sum(part.raw().nbytes for part in buffers)
    left = replace(limits, held=min(BYTES_PER_CELL * len(point.labels), limits.room / 2))
    left.require(lambda share: f"sweep {int(share * count) or 1} points or fewer at a time", size=each * count)


def refuse_if_many(count: int) -> None:
    """Raise a LimitError if a sweep of this many points is past the limit."""
    if count > MAX_POINTS:
        raise LimitError(f"this sweep has {count:,} points, past the limit of {MAX_POINTS:,}")


def _values(given: Any, what: str) -> list[Any]:
    """Return the distinct values in increasing order, or [None] if there are none."""
    if given is None:
        return [None]
    values = np.atleast_1d(np.asarray(given, object))
    if values.ndim != 1 or not len(values):
        raise InputError(f"{what} must be a number or a list of at least one, not {checks.shown(given)}")
    return sorted({checks.number(value, what, zero=True) + 0.0 for value in values})


def _grid(problem: Problem, ps: list[Any], radii: list[Any], settings: dict[str, Any]) -> list[Setup]:
    """Check every point before any is solved."""
    if ps == radii == [None]:
        raise InputError("a sweep needs values of p, of eps, or of both")
    refuse_if_many(len(ps) * len(radii))
    set_up(problem, p=ps[0], **settings)
    setups = []
    for eps in radii:
        here = problem if eps is None else problem.perturbed(eps=eps)
        needs_no_mesh = eps == 0 and problem.densities is None and len(radii) > 1
        own = settings | {"mesh": None, "cells_per_eps": None} if needs_no_mesh else settings
        setups += [set_up(here, p=p, **own) for p in ps]
    return setups
