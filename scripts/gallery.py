"""Regenerate the pictures in figures/, each with its problem's own settings."""

from pathlib import Path

import varsolve as vs
from varsolve.plot import save_picture

FIGURES = Path(__file__).resolve().parents[1] / "figures"
PROBLEMS = ("two_points", "gaussians", "moons", "example5", "shell")


def main() -> None:
    FIGURES.mkdir(exist_ok=True)
    for name in PROBLEMS:
        solution = vs.solve(vs.load_problem(name))
        save_picture(solution, FIGURES / f"{name}.png")
        print(f"figures/{name}.png: risk {solution.risk:.6f}")


if __name__ == "__main__":
    main()
