"""A method is not believed: its plans are cut down to what is feasible, and its classifier is scored afresh."""

import numpy as np
import pytest
from oracles import PSIS, enumerated, random_space

import varsolve as vs
from varsolve.certificate import ArcPlan, RampPlan
from varsolve.engines.base import Answer, Method


class Boastful(Method):
    """Returns noise as its classifier, and plans that send far more mass than there is."""

    name = "boastful"

    def __init__(self, plan):
        self.plan = plan

    def __call__(self, task):
        n = task.problem.n_sites
        return Answer(np.random.default_rng(0).random(n), [self.plan(rows, n) for rows in task.form], np.zeros(n, bool))


PLANS = {
    "overfull": lambda rows, n: ArcPlan(np.full(rows.arcs, 50.0)),
    "negative": lambda rows, n: ArcPlan(np.random.default_rng(1).normal(0, 5, rows.arcs)),
    "ramp": lambda rows, n: RampPlan(np.full(len(rows.mass), 50.0), np.zeros(n)),
}


@pytest.mark.filterwarnings("ignore:the gap")
@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("name", ["cvar-0.05", "cvar-3", "ess-sup", "jump"])
def test_infeasible_plans_prove_nothing_false(name, plan):
    settings, psi = PSIS[name]
    for seed in range(10):
        space = random_space(seed)
        solution = vs.solve(vs.Problem.from_kernel(*space), method=Boastful(PLANS[plan]), **settings)
        assert 0 <= solution.attack.lower_bound <= enumerated(space, psi, True) + 1e-12 <= solution.risk + 2e-12
        for sent, mass in (solution.attack.p0, space[2]), (solution.attack.p1, space[3]):
            assert sent.min() >= 0
            assert sent.sum() <= mass.sum() + 1e-12


@pytest.mark.parametrize("p", [0.05, 2])
def test_the_attack_respects_the_capacities_and_gives_the_bound(p):
    K, _, w0, w1 = space = random_space(3)
    solution = vs.solve(vs.Problem.from_kernel(*space), p=p, objective="original")
    assert (solution.attack.p0 <= w0 @ K / p + 1e-12).all()
    assert (solution.attack.p1 <= w1 @ K / p + 1e-12).all()
    assert np.minimum(solution.attack.p0, solution.attack.p1).sum() == pytest.approx(solution.lower_bound)
