"""The picture that `varsolve solve` draws of a named problem, at its own settings."""

from matplotlib.figure import Figure

import varsolve as vs


def draw(name: str) -> Figure:
    problem = vs.load_problem(name)
    figure = Figure((9.2, 3.9) if problem.dimension == 3 else (6.4, 6.2), dpi=150)
    vs.solve(problem).plot(figure.add_subplot())
    return figure
