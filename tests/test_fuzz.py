"""Seeded random problems through every route, against exact answers. `VARSOLVE_FUZZ=200` runs 200 for each route."""

import os
import subprocess
import sys
import zlib
from dataclasses import dataclass, field
from importlib import import_module

import cases
import numpy as np
import oracles
import pytest
from cases import (
    LOSSES,
    cloud,
    concave,
    functions,
    mesh,
    not_concave,
    points,
    samples,
    space,
    support_only,
    uniform_cells,
)
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import varsolve as vs
from varsolve.report import describe
from varsolve.solver import set_up

ROUNDS = int(os.environ.get("VARSOLVE_FUZZ", "3"))
ALL = (space, mesh, functions, uniform_cells)
SURROGATES = list(LOSSES)[1:]
COMPILED = {"engines.network._COMPILED_ARCS": 0}
BITS = {"engines.cut._TINY_MESH": 0}
SWEPT = BITS | {
    f"engines.cut._{name}": 0 for name in ("USUAL_SWEEPS", "SWEEP_OVERHEAD", "FEW_FILLED", "FILLED_PER_ROW")
}
LOOPS = {f"{home}._WORTH_COMPILING": -1 for home in ("clouds.flows", "neighbours.search", "neighbours.base")}


@dataclass
class Route:
    """Where problems come from and how they are solved. Lowered `thresholds` send small ones the way of large ones."""

    sources: tuple
    psi: object = concave
    losses: tuple = ("zero-one",)
    settings: dict = field(default_factory=dict)
    thresholds: dict = field(default_factory=dict)
    exact: bool = True  # whether it must close the gap


CHEAP = {"discretize.refinement._CHEAP_ARCS": 3000}
CELLS = CHEAP | {"discretize.exact._ARCS": dict.fromkeys([1, 2], (0, 0, 0, 0))}
ROUTES = {
    "or-tools": Route((space, mesh, uniform_cells), settings={"method": vs.Cut(stored=True)}),
    "pseudoflow": Route((space, mesh, uniform_cells), settings={"method": vs.Cut(stored=True)}, thresholds=COMPILED),
    "bits": Route((mesh, functions, cases.wide_mesh), thresholds=BITS),
    "sweeps": Route((mesh, functions), thresholds=SWEPT),
    "pyramid": Route((cases.wide_mesh,), losses=("zero-one", "zero-one", "logistic"), thresholds=SWEPT),
    "nested cuts": Route((space, mesh, uniform_cells), losses=SURROGATES),
    "nested pseudoflow": Route((space, mesh, uniform_cells), losses=SURROGATES, thresholds=COMPILED),
    "annealing": Route((mesh, functions), losses=SURROGATES, thresholds=SWEPT),
    "cvxpy": Route(ALL, settings={"method": "cvxpy"}),
    "conic": Route(ALL, losses=SURROGATES, settings={"method": "cvxpy"}, exact=False),
    "gradient": Route(ALL, settings={"method": "gradient"}, exact=False),
    "max": Route(ALL, losses=SURROGATES[:4], settings={"objective": "max"}, exact=False),
    "cloud": Route((cloud,), support_only, LOSSES),
    "compiled cloud": Route((cloud,), support_only, LOSSES, thresholds=LOOPS | {"neighbours.search.SMALL": 0}),
    "all pairs": Route((cloud,), support_only, LOSSES, {"method": vs.Cut(stored=True)}),
    "parts": Route((points,), losses=LOSSES, thresholds=CHEAP),
    "cells": Route((points,), thresholds=CELLS),
    "merged cells": Route(
        (points,), thresholds=CELLS | {"discretize.cells._MERGED_FROM": 0, "discretize.covers._FEWEST": 0}
    ),
    "surrogate cells": Route((points,), losses=SURROGATES, thresholds=CELLS | {"discretize.covers._FEWEST": 0}),
    "samples": Route((samples,), losses=LOSSES),
    "not concave": Route((*ALL, points, samples), not_concave, exact=False),
    "linear": Route((mesh, points), settings={"hypothesis": "linear"}, exact=False),
}


def dense(discrete):
    """Return the finite space that the engine was given."""
    blocks = discrete.stored.rows
    w = np.hstack([np.outer(np.arange(2) == rows.label, rows.mass) for rows in blocks])
    return np.vstack([rows.matrix.toarray() for rows in blocks]), np.concatenate([rows.site for rows in blocks]), *w


def risk_of(case, space, f, loss):
    K, site, *w = space
    total = 0
    for sign, mass in zip((-1, 1), w, strict=True):
        cost, rows = LOSSES[loss](sign * f), mass > 0
        if case.settings["objective"] == "max" and loss != "zero-one" and case.settings["psi"] != "adversarial":
            lost = np.maximum(cost[site[rows]], oracles.layered_losses(K[rows], None, cost, case.psi))
        else:
            lost = oracles.layered_losses(K[rows], site[rows] if case.own_site else None, cost, case.psi)
        total += mass[rows] @ lost
    return total / np.sum(w)


def optimum_of(case, space):
    """Return the least 0-1 risk, or None if that would take long."""
    if case.terms is not None:
        return oracles.exact_cut(space, case.terms, case.own_site) if np.count_nonzero(space[0]) < 20_000 else None
    return oracles.enumerated(space, case.psi, case.own_site) if space[0].shape[1] <= 12 else None


def check_discrete(case, solution, space):
    """The risk is that of the scores, and the bound is below the optimum."""
    f = 2.0 * solution.labels - 1 if solution.f is None else solution.f
    assert solution.risk == pytest.approx(risk_of(case, space, f, solution.loss), abs=1e-9)
    if solution.loss != "zero-one" and solution.objective != "max":
        solution = solution.with_loss("zero-one")
    if solution.loss == "zero-one" and (best := optimum_of(case, space)) is not None:
        assert solution.lower_bound - 1e-9 <= best <= solution.risk + 1e-9


def check_attack(case, solution, space):
    """No set of sites gets more of a point than Ψ of its share, and all the mass moves."""
    attack, (K, site, *w) = solution.attack, case.continuum if case.problem.space else space
    assert attack.mass == pytest.approx(1 if case.own_site else case.psi(np.float64(1)), abs=1e-9) or (
        solution.objective == "max"
    )
    for label, arrived in enumerate([attack.p0, attack.p1]):
        rows, plan = np.flatnonzero(w[label]), attack.plan(label)
        sent = plan[rows if case.problem.space else site[rows]].toarray()
        assert sent.sum(axis=0) == pytest.approx(arrived, abs=1e-9)
        mass = w[label][rows, None] / np.sum(w)
        assert (sent >= 0).all() and (sent.sum(axis=1, keepdims=True) <= mass + 1e-12).all()
        sent[np.arange(len(rows)), site[rows]] *= not case.own_site
        order = np.argsort(-sent / np.maximum(K[rows], 1e-305), axis=1)
        share, moved = (np.take_along_axis(x, order, 1).cumsum(axis=1) for x in (K[rows], sent))
        assert (moved <= mass * case.psi(np.minimum(share, 1)) + 1e-9).all()
    if solution.loss == "zero-one" and (case.problem.densities or solution.mesh_error_proved):
        assert attack.lower_bound >= solution.lower_bound - 1e-9 - solution.mesh_error * (not case.problem.densities)
    X, _, source = attack.sample(50)
    if ball := case.problem.ball:
        rounding = 1e-9 * ball.eps + 1e-14 * X.shape[1] * abs(X).max()
        assert (np.linalg.norm(X - source, ball.norm, axis=1) <= ball.eps + rounding).all()


def check_continuum(case, solution):
    """A proved `mesh_error` holds, and a sampled one is near the truth."""
    if not case.problem.ball or not case.continuum or (case.terms is None and solution.loss != "zero-one"):
        return
    if solution.loss == "zero-one":
        best, gap = optimum_of(case, case.continuum), 0
    else:  # the routes for finite spaces are checked by themselves
        settings = {key: case.settings.get(key) for key in ("psi", "p", "objective", "loss")}
        reference = vs.solve(vs.Problem.from_kernel(*case.continuum), **settings)
        best, gap = reference.risk, reference.gap
    if best is not None and solution.mesh_error_proved:
        assert solution.lower_bound - solution.mesh_error - 1e-8 <= best
        assert best - gap <= solution.risk + 1e-8 or case.terms is None
    elif best is not None and solution.sampled:
        assert abs(solution.risk - best) <= 3 * solution.mesh_error + 0.02


def check_predictions(case, solution):
    """By quadrature over the kernel, `predict` has the reported risk."""
    problem, ball = case.problem, case.problem.ball
    if not ball or solution.loss != "zero-one" or solution.kernel == "remark11" or problem.dimension > 5:
        return
    if problem.densities and solution.hypothesis:  # which is scored at the cells' centres
        return
    z = oracles.ball_nodes(problem.dimension, ball.norm, 20_000 if problem.dimension < 4 else 100_000)
    weight = np.exp(-2 * np.square(z).sum(axis=1) * (solution.kernel == "gaussian"))
    present = solution.mass.any(axis=0)
    X, mass = (
        (solution.sites[present], solution.mass[:, present])
        if problem.densities
        else (problem.atoms.points, problem.atoms.mass / problem.atoms.mass.sum())
    )
    if problem.densities and (len(X) > 20 or ball.eps < 1e-6 * abs(X).max()):
        return
    own = solution.labels[present] if problem.densities else solution.predict(X)  # an atom may sit on a cell's centre
    one = np.array([np.average(solution.predict(x + ball.eps * z), weights=weight) for x in X])
    t, wrong = np.stack([one, 1 - one]).clip(0, 1), np.stack([own, 1 - own])
    noise = (0.01 if problem.dimension < 4 else 0.05) * (1 + (solution.kernel == "gaussian"))
    seen = t * (t > 1e-9) if case.terms == [(1, 0)] and not solution.sampled else t - noise
    low, high = ((mass * np.maximum(case.psi(s.clip(0, 1)), wrong * case.own_site)).sum() for s in (seen, t + noise))
    slack = 1e-9 + solution.mesh_error * (solution.kernel == "gaussian" or solution.sampled)
    assert low - slack <= solution.risk <= high + slack


def picture(solution):
    solution.plot((figure := Figure((3, 3), dpi=30)).add_subplot())
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.asarray(canvas.buffer_rgba())


def check_saved(problem, solution, folder, drawing):
    """The loaded solution cannot be told from the saved one."""
    loaded = vs.load_solution(solution.save(folder))
    X = solution.sites[:: len(solution.labels) // 50 + 1] * 1.0
    if ball := problem.ball:
        X = np.r_[X, X + ball.eps * np.random.default_rng(0).normal(size=X.shape)]
    assert loaded.summary() == solution.summary()
    assert np.array_equal(loaded.at_coordinates(X), solution.at_coordinates(X))
    if solution.levels and solution.objective != "max":
        assert loaded.with_loss("squared").summary() == solution.with_loss("squared").summary()
    if solution.attack and solution.attack.mass:
        assert all(map(np.array_equal, loaded.attack.sample(20), solution.attack.sample(20)))
    if drawing:
        assert np.array_equal(picture(loaded), picture(solution))


def check_score(case, solution):
    result = vs.score(case.problem, solution, **case.settings)
    assert abs(result.excess) <= 1e-9


def check_sweep(case, solution):
    """A point that a sweep reaches from its neighbours agrees with the solve, and lies below its adversarial limit."""
    ball, settings = case.problem.ball, dict(case.settings)
    p = (p := settings.pop("p", None)) and [p / 2, p, 2 * p]
    if not p and (not ball or "cells_per_eps" in settings):
        return
    result = vs.sweep(case.problem, p=p, eps=None if p else [ball.eps / 2, ball.eps], **settings)
    point = result[1 if p else -1]
    errors = (point.mesh_error + solution.mesh_error) * (not case.problem.densities)
    assert abs(point.risk - solution.risk) <= point.gap + solution.gap + errors + 1e-9


def case_of(name, seed):
    route, rng = ROUTES[name], np.random.default_rng([zlib.crc32(name.encode()), seed])
    return cases.drawn(rng, cases.pick(rng, *route.sources), route.psi, list(route.losses), route.settings)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*above tol")
@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", ROUTES)
def test_route(name, seed, monkeypatch, tmp_path):
    route, case = ROUTES[name], case_of(name, seed)
    for path, value in route.thresholds.items():
        module, _, constant = path.rpartition(".")
        monkeypatch.setattr(import_module(f"varsolve.{module}"), constant, value)
    if case.settings["objective"] == "max" and case.terms is None:
        return
    solution, model = set_up(case.problem, **case.settings).solve()
    assert solution.gap <= solution.tol or not route.exact or case.terms is None
    if not solution.hypothesis:
        if model.problem.n_sites * sum(len(rows.mass) for rows in model.problem.stored.rows) < 2e6:
            discrete = case.continuum if case.problem.space else dense(model.problem)
            check_discrete(case, solution, discrete)
            if solution.attack:
                check_attack(case, solution, discrete)
        check_continuum(case, solution)
    check_predictions(case, solution)
    turn = seed + 3 * list(ROUTES).index(name)  # the dear checks take turns
    check_saved(case.problem, solution, tmp_path, drawing=turn % 20 == 19)
    if turn % 5 == 4 and not solution.hypothesis:
        (check_score if turn % 2 else check_sweep)(case, solution)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*above tol")
@pytest.mark.parametrize("seed", range(5 * ROUNDS))
def test_anything_is_solved_or_refused(seed, tmp_path):
    try:
        with np.errstate(over="ignore"):
            problem, settings = cases.wild(np.random.default_rng(seed))
        solution = vs.solve(problem, **settings)
    except (vs.InputError, vs.LimitError) as error:
        assert "\n" not in str(error)
        return
    assert 0 <= solution.lower_bound <= solution.risk < np.inf and 0 <= solution.mesh_error < np.inf
    assert solution.lower_bound <= solution.constant_risk + 1e-9
    assert describe(solution, [], [])
    check_saved(problem, solution, tmp_path, drawing=seed % 5 == 4)


JOBS = {
    "cut": {"tol": 1e-3},
    "logistic": {"loss": "logistic", "tol": 1e-3},
    "step": {"psi": "step", "tol": 0.1},
    "cvxpy": {"method": "cvxpy"},
    "remark11": {},
}
PEAK = """
import sys, varsolve as vs, varsolve.plot
problem = vs.load_problem("gaussians", eps=0.02, kernel={kernel!r})
varsolve.plot.save_picture(vs.solve(problem, **{settings!r}), sys.argv[1])
print(1024 * int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]))
"""


@pytest.mark.parametrize("name", JOBS)
def test_a_refusal_names_a_mesh_that_stays_within_the_limit(name, tmp_path):
    measured = ROUNDS > 3 and sys.platform == "linux"  # a large mesh in a new process takes a while
    kernel, settings = name if name == "remark11" else "uniform", JOBS[name] | {"max_memory": 5e8 if measured else 2e6}
    problem = vs.load_problem("gaussians", eps=0.02, kernel=kernel)
    with pytest.raises(vs.LimitError, match=r"mesh \d+ or less") as refusal:
        vs.solve(problem, mesh=10**5, **settings)
    mesh = int(str(refusal.value).split()[-3])
    if measured:
        code = PEAK.format(kernel=kernel, settings=settings | {"mesh": mesh})
        assert int(subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.png"])) <= 5e8
    else:  # the default mesh shrinks by itself
        assert len(vs.solve(problem, **settings).labels) <= 2 * len(vs.solve(problem, mesh=mesh, **settings).labels)


def test_a_sweep_that_could_not_keep_its_points_stops_after_one():
    problem, settings = vs.load_problem("normals"), {"mesh": 1000, "tol": 1e-2, "max_memory": 4e6}
    with pytest.raises(vs.LimitError, match="points or fewer") as refusal:
        vs.sweep(problem, p=np.linspace(1, 2, 1000), **settings)
    assert len(refusal.value.finished) == 1
    assert vs.sweep(problem, p=np.linspace(1, 2, int(str(refusal.value).split()[-7])), **settings).complete


@pytest.mark.parametrize("settings", [{"psi": "adversarial", "method": "cvxpy"}, {"loss": "logistic"}], ids=str)
def test_refusals_of_points_lead_to_a_setting_that_fits(settings):
    rng = np.random.default_rng(0)
    X, y, cloud = rng.normal(size=(300, 2)), rng.integers(2, size=300), "psi" in settings
    value, refusals = 0.5 if cloud else 500, 0
    for _ in range(3):
        try:
            problem = vs.Problem.from_points(X, y, eps=value if cloud else 0.5)
            vs.solve(problem, cells_per_eps=None if cloud else value, max_memory=1e7, **settings)
            break
        except vs.LimitError as refusal:
            value, refusals = float(str(refusal).split()[-3]), refusals + 1
    assert 1 <= refusals <= 2 - cloud
