"""A folder of finished points, which only the sweep that wrote them can pick up."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from varsolve.archives import read_npz
from varsolve.discretize import discretize
from varsolve.errors import InputError
from varsolve.files import replacing
from varsolve.hypotheses.base import Classifier
from varsolve.io.solutions import load_solution
from varsolve.solver import Setup
from varsolve.sweeps.result import FORMAT_VERSION, SweepPoint, write_json

Place = tuple[float | None, float | None]

_PROBES = 4096


def place(setup: Setup) -> Place:
    """Return ε and p."""
    return None if setup.problem.ball is None else setup.problem.ball.eps, setup.p


class Store:
    """`identity.json` says which sweep this is, apart from p and ε. `points/` has a folder for each point."""

    def __init__(self, folder: Path, setup: Setup, distances: bool) -> None:
        self.folder, self.identity = folder, _identity(setup) | {"distances": distances}
        if (path := folder / "identity.json").exists():
            try:
                stored = dict(json.loads(path.read_bytes()))
            except (TypeError, ValueError):
                raise InputError(f"{path} is damaged; remove its folder or choose another") from None
            for key, value in ({"format_version": FORMAT_VERSION} | self.identity).items():
                if stored.get(key) != value:
                    raise self._refusal(key)
        elif any((folder / name).exists() for name in ("points", "sweep.json", "sweep.csv")):
            raise self._refusal("origin")
        folder.mkdir(parents=True, exist_ok=True)  # fails now, if it is going to

    def _refusal(self, key: str) -> InputError:
        return InputError(f"{self.folder} holds a sweep that differs in its {key}; remove it or choose another folder")

    def _path(self, eps: float | None, p: float | None) -> Path:
        name = "-".join(f"{key}{value!r}" for key, value in (("eps", eps), ("p", p)) if value is not None)
        return self.folder / "points" / name

    def keep(self, point: SweepPoint) -> None:
        """Write a point. It counts as finished once its last file is there."""
        write_json(self.folder / "identity.json", self.identity)
        with replacing(point.solution.save(self._path(point.eps, point.p)) / "limits.npz") as file:
            np.savez(file, limits=json.dumps(point.limits()))  # unlike a plain file, an archive has a checksum

    def load(self, setups: list[Setup]) -> dict[Place, SweepPoint]:
        """Return the finished points among these. One that is damaged is not finished."""
        points = {}
        for setup in setups:
            path = self._path(*place(setup))
            with suppress(ValueError, KeyError, TypeError):
                limits = json.loads(str(read_npz(path / "limits.npz")["limits"]))
                points[place(setup)] = SweepPoint(
                    load_solution(path, getattr(setup.hypothesis, "module", None)), **limits
                )
        if (densities := setups[0].problem.densities) and not isinstance(densities.rho, np.ndarray):
            # The probes can miss a narrow peak, so each ε's cell masses are compared too.
            for setup in {setup.problem.ball: setup for setup in setups if place(setup) in points}.values():
                old, new = points[place(setup)].mass, discretize(setup.problem, setup.request).problem.mass
                if old.shape != new.shape or not np.allclose(old, new, rtol=1e-9, atol=1e-18):
                    raise self._refusal("data")
        return points


def _identity(setup: Setup) -> dict[str, Any]:
    """Return all that decides a point apart from p and ε. Functions are known by their values."""
    problem, request, psi = setup.problem, setup.request, setup.request.objective.psi
    unit = np.random.default_rng(0).random((_PROBES, min(problem.dimension, 3)))
    data: list[Any] = [problem.atoms, problem.space, densities := problem.densities]
    if densities is not None and not isinstance(densities.rho, np.ndarray):
        x = densities.bounds[:, 0] + unit * np.ptp(densities.bounds, axis=1)
        data[2] = [densities.bounds, *(np.asarray(rho(x), float) for rho in densities.rho)]
    corners = 2 * unit - 1
    kernel = problem.ball and problem.kernel.sample(corners, corners, problem.ball.norm)
    return {
        "data": _digest([data, problem.classes, problem.origin]),
        "norm or closed": problem.ball and repr(replace(problem.ball, eps=0.0)),
        "kernel": _digest([problem.kernel.name, problem.kernel.on_data, kernel]),
        "psi": _digest([psi.name, psi(np.linspace(0, 1, _PROBES) ** 4) if setup.p is None else None]),
        "loss": _digest([setup.loss, request.loss and request.loss(np.sinh(np.linspace(-6, 6, _PROBES)))]),
        "tol": request.tol,
        "mesh": [request.mesh, request.cells_per_eps],
    } | {  # whatever else a set-up holds
        "method's settings" if key == "engine" else key: _digest(value)
        for key, value in vars(setup).items()
        if key not in ("problem", "request", "loss")
    }


def _digest(value: Any) -> str:
    """Return a hash of a value's content that does not depend on the process."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        content = repr((value.shape, value.dtype)).encode() + value.tobytes()
    elif isinstance(value, list | tuple):
        content = " ".join(map(_digest, value)).encode()
    elif hasattr(value, "__dataclass_fields__"):
        return _digest([type(value).__name__, *(getattr(value, name) for name in value.__dataclass_fields__)])
    elif isinstance(value, Classifier):  # the pickle of a torch module holds addresses
        return _digest([value.name, repr(getattr(value, "module", None)), *value.arrays().values()])
    elif hasattr(value, "tocsr"):
        return _digest([value.shape, value.data, value.indices, value.indptr])
    else:
        content = repr(value).encode() if value is None or np.isscalar(value) else cloudpickle.dumps(value)
    return hashlib.sha256(content).hexdigest()[:16]
