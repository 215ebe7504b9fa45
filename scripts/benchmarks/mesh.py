"""Time η̂ on a 256² mesh beside one explicit 0-1 cut of that mesh, by SciPy and by OR-tools.

    python scripts/benchmarks/mesh.py [mixtures] [hard] [--seed S]

The inputs, the baselines and the way of timing are those of `scripts/benchmark.py`. Our time is the whole of `solve`
with the logistic loss. The gap is the largest under any named loss, from that one solve. A baseline is cut off once it
has taken 2.5 times as long as we did, and is then shown with ">".
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmark import Case, measure, ortools_cut, scipy_cut

import varsolve as vs
from varsolve.losses import NAMED

PATIENCE = 2.5


def eta(case: Case) -> Callable[[], float]:
    vs.solve(Case("mixture", 0, n=96).problem(), loss="logistic")
    problem = case.problem()

    def run() -> float:
        solution = vs.solve(problem, loss="logistic", **case.settings)
        return max(solution.with_loss(loss).gap for loss in NAMED)

    return run


def table(cases: list[Case]) -> None:
    print("\n| input | η̂ | largest gap | SciPy's cut | OR-tools' cut | faster by |\n" + "|---" * 6 + "|")
    for case in cases:
        us = measure(eta, case)
        cuts = [measure(baseline, case, PATIENCE * us.seconds) for baseline in (scipy_cut, ortools_cut)]
        best = min(cuts, key=lambda run: run.seconds)
        speed = f"{best.mark}{best.seconds / us.seconds:.1f}×"
        print(f"| {case} | {us} | {us.value:.0e} | {cuts[0]} | {cuts[1]} | {speed} |", flush=True)


def main(parts: tuple[str, ...] = ("mixtures", "hard"), seed: int = 2000) -> None:
    if "mixtures" in parts:
        table([Case("mixture", seed + k) for k in range(4)])
    if "hard" in parts:
        cases = [Case("mixture", seed, settings=settings) for settings in ({"psi": "adversarial"}, {"p": 1})]
        table(cases + [Case(kind, seed) for kind in ("checkerboard", "plateau")])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["mixtures", "hard"])
    parser.add_argument("--seed", type=int, default=2000, help="the first seed of the random mixtures")
    main(**vars(parser.parse_args()))
