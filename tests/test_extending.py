"""What a new Ψ, loss, kernel or method needs, and that none is left out of the tests or the help."""

import cases
import numpy as np
import oracles
import pytest
import test_fuzz
import test_losses
import test_nonconcave

import varsolve as vs
from varsolve import kernels, losses, psi, settings
from varsolve.cli import main
from varsolve.engines.base import Method

REGISTRIES = {"psi": psi.NAMED, "loss": losses.NAMED, "kernel": kernels.NAMED, "method": settings.METHODS}


def test_the_help_lists_every_name(capsys):
    with pytest.raises(SystemExit):
        main(["solve", "--help"])
    words = capsys.readouterr().out.split()
    for flag, names in REGISTRIES.items():
        assert set(words[words.index(f"--{flag}") + 1].split("|")) == set(names)


def test_the_tables_of_tests_hold_every_name():
    tested = [given.get("psi", "cvar") for given, _ in (oracles.PSIS | test_nonconcave.PSIS).values()]
    assert all(name in tested for name in psi.NAMED)
    assert set(cases.LOSSES) == {"zero-one", *test_losses.LOSSES} == set(losses.NAMED)
    routes = [route.settings.get("method", "auto") for route in test_fuzz.ROUTES.values()]
    assert {getattr(method, "name", method) for method in routes} == set(settings.METHODS)


def test_a_kernel_may_override_its_density():
    class Tent(vs.Kernel):
        def at(self, z):
            return 1 - abs(z[:, 0])

    # Each ball is best off giving up its tail beyond the midpoint, which holds (1 − 0.75)²/2 of a tent.
    problem = vs.Problem.from_points([0, 1.5], [0, 1], eps=1, kernel=Tent())
    assert vs.solve(problem, psi="linear").risk == pytest.approx(0.25**2 / 2, abs=1e-4)


def test_a_new_method_is_not_silently_replaced_under_the_step():
    class New(Method):
        name = "new"

        def __call__(self, task):
            return vs.Cut()(task)

    problem = vs.Problem.from_kernel(np.eye(2), [0, 1], [1, 2], [3, 1])
    assert vs.solve(problem, method=New()).risk == pytest.approx(2 / 7)
    with pytest.raises(vs.InputError, match="not concave"):
        vs.solve(problem, psi="step", method=New())
