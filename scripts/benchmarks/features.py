"""Every feature on a small and a large input, from the user's arrays to the answer, beside the best plain baseline.

Each contender has a process, in which it takes the small input, a tenth of the large one, and the large one. The size
counts rows or arcs. Baselines are cut off at 3 times our time, and the best counts. "command" is the whole time of the
same job from a shell, on the large input. The aim is 2× on large inputs and 1× on small ones, and 1/1.2 for a feature
that only calls a library. The score is the worse of the two ratios, each divided by its aim.
"""

import math
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import jobs
from benchmarks.harness import OPTIONS, Run, Work, fastest, heading, measure, measure_all, python, row, sized, times

PATIENCE = 3
SOLVE, LIBRARY, NO_AIM = (1, 2), (1 / 1.2, 1 / 1.2), None
Contender = Callable[..., Any]


class Feature(NamedTuple):
    """`data(size, folder)` makes an input, of which each contender is a function. `command` gives the arguments."""

    data: Callable[[int, Path], Any]
    sizes: tuple[float, float]
    ours: Contender
    baselines: dict[str, Contender]
    aims: tuple[float, float] | None = SOLVE
    command: Callable[[Any], list[Any]] | None = None


def solving(
    data: Callable[..., Any], sizes: tuple[float, float], baselines: Sequence[str], aims: Any = SOLVE, **settings: Any
) -> Feature:
    """Return the feature of a solve with these settings, which its baselines get too."""
    theirs = {name: partial(jobs.BASELINES[name], **settings) for name in baselines}
    return Feature(data, sizes, partial(jobs.solve, **settings), theirs, aims, partial(jobs.flags, "solve", **settings))


def sweeping(
    data: Callable[..., Any], sizes: tuple[float, float], baselines: Sequence[str], **settings: Any
) -> Feature:
    """Return the feature of a sweep, whose baselines solve each point."""
    theirs = {name: partial(jobs.each_point, jobs.BASELINES[name], **settings) for name in baselines}
    return Feature(
        data, sizes, partial(jobs.sweep, **settings), theirs, SOLVE, partial(jobs.flags, "sweep", **settings)
    )


LINE, SQUARE, CUBE = (partial(jobs.Mesh.of, d=d) for d in (1, 2, 3))
CLOUD, WIDE_CLOUD, SPACE = jobs.Cloud.of, partial(jobs.Cloud.of, d=50), jobs.Space.of
SOLVED_MESH, SOLVED_CLOUD = partial(jobs.solved, SQUARE), partial(jobs.solved, CLOUD)
CUTS, ARCS, FEW_ARCS = ("OR-tools", "SciPy"), (2e4, 1e7), (5e3, 1e6)
FEATURES = {
    "1-D mesh": solving(LINE, ARCS, CUTS),
    "2-D mesh": solving(SQUARE, ARCS, CUTS),
    "3-D mesh": solving(CUBE, ARCS, CUTS),
    **{f"2-D mesh, {psi}": solving(SQUARE, ARCS, CUTS, psi=psi) for psi in ("linear", "ess-sup", "adversarial")},
    "2-D mesh, knots": solving(SQUARE, (2e4, 5e6), CUTS, psi=[(0, 0), (0.1, 0.6), (0.4, 1), (1, 1)]),
    "2-D mesh, curved psi": solving(SQUARE, FEW_ARCS, CUTS, psi=jobs.curved),
    "2-D mesh, step": solving(SQUARE, FEW_ARCS, (), psi="step"),
    "2-D mesh, original": solving(SQUARE, ARCS, CUTS, objective="original"),
    **{f"2-D mesh, norm {norm:g}": solving(SQUARE, ARCS, CUTS, norm=norm) for norm in (1, math.inf)},
    **{f"2-D mesh, {kernel}": solving(SQUARE, (2e4, 5e6), CUTS, kernel=kernel) for kernel in ("gaussian", "remark11")},
    **{f"2-D mesh, {loss}": solving(SQUARE, FEW_ARCS, ["recursive cuts"], loss=loss) for loss in jobs.LEAST},
    "2-D mesh, max": solving(SQUARE, (300, 3e3), ["CVXPY"], LIBRARY, objective="max", loss="logistic"),
    "2-D mesh, cvxpy": solving(SQUARE, (1e3, 2e4), ["CVXPY"], LIBRARY, method="cvxpy"),
    "2-D mesh, gradient": solving(SQUARE, FEW_ARCS, ["OR-tools"], NO_AIM, method="gradient"),
    "finite space, local": solving(SPACE, (1e4, 3e6), CUTS),
    "finite space, expander": solving(partial(SPACE, local=False), (1e4, 2e6), CUTS),
    "finite space, logistic": solving(SPACE, (5e3, 3e5), ["recursive cuts"], loss="logistic"),
    **{
        f"cloud, adversarial, norm {norm:g}": solving(CLOUD, (500, 1e5), ["published"], psi="adversarial", norm=norm)
        for norm in (1, 2, math.inf)
    },
    "cloud, 50-D, logistic": solving(WIDE_CLOUD, (300, 6e3), ["published"], psi="adversarial", loss="logistic"),
    "cloud, cvar": solving(CLOUD, (100, 3e3), ["uniform mesh"]),
    "cloud, 3-D, cvar": solving(partial(CLOUD, d=3), (30, 300), ()),
    "cloud, 6-D, cvar": solving(partial(CLOUD, d=6), (50, 1e3), ()),
    "cloud, step": solving(CLOUD, (20, 200), (), psi="step"),
    "hypothesis, linear": solving(SQUARE, FEW_ARCS, (), hypothesis="linear"),
    "sweep over p": sweeping(SQUARE, (2e4, 3e6), CUTS, p=[0.01, 0.03, 0.1, 0.3, 1]),
    "sweep over eps": sweeping(CLOUD, (500, 5e4), ["published"], psi="adversarial", scales=[0.25, 0.5, 0.75, 1, 1.25]),
    "score, linear": Feature(CLOUD, (500, 1e5), jobs.score, {"published": jobs.plain_score}, SOLVE, jobs.score_flags),
    "score, black box": Feature(CLOUD, (100, 5e3), partial(jobs.score, rule=jobs.black_box), {}),
    "predict, mesh": Feature(partial(jobs.queries, SQUARE), (1e3, 1e6), jobs.predict, {"NumPy": jobs.look_up}, NO_AIM),
    "predict, cloud": Feature(
        partial(jobs.queries, CLOUD), (1e3, 1e6), jobs.predict, {"KDTree": jobs.nearest}, LIBRARY, jobs.predict_flags
    ),
    "read a table": Feature(jobs.table, (300, 3e5), jobs.read, {"pandas": jobs.pandas_read}, LIBRARY),
    "from_csv": Feature(jobs.table, (300, 3e5), jobs.from_csv, {"pandas": jobs.pandas_atoms}, LIBRARY),
    "plot, mesh": Feature(SOLVED_MESH, ARCS, jobs.plot, {"Matplotlib": jobs.plain_plot}, LIBRARY),
    "plot, cloud": Feature(SOLVED_CLOUD, (200, 2e4), jobs.plot, {"Matplotlib": jobs.plain_plot}, LIBRARY),
    "save": Feature(SOLVED_CLOUD, (500, 1e5), jobs.save, {"NumPy": jobs.numpy_save}, LIBRARY),
    "load": Feature(SOLVED_CLOUD, (500, 1e5), jobs.load, {"NumPy": jobs.numpy_load}, LIBRARY),
    "training step": Feature(jobs.images, (2, 20), jobs.step, {"Algorithm 1": partial(jobs.step, cvar="algorithm1")}),
    "evaluation": Feature(jobs.images, (2, 30), jobs.evaluate, {"torch": jobs.plain_evaluate}, LIBRARY),
}


def _job(contender: Contender, data: Any) -> Work:
    warnings.simplefilter("ignore")  # such as the advice on a gap that is not closed
    return partial(contender, data)


def _runs(contender: Contender, inputs: list[Any], limits: list[float], again: float) -> list[Run]:
    return measure_all([partial(_job, contender, data) for data in inputs], limits, again)


def _report(name: str, feature: Feature) -> tuple[float, str, str, str]:
    """Print a feature's row, and return its score, its name and its two ratios."""
    few, many = feature.sizes
    with tempfile.TemporaryDirectory() as folder:
        sizes = sized([few, many / 10, many], [few, 2 * few])
        inputs = [feature.data(round(size), Path(tempfile.mkdtemp(dir=folder))) for size in sizes]
        ours = _runs(feature.ours, inputs, [120] * len(inputs), again=120)
        small, large, theirs = ours[0], ours[-1], {}
        limit = max(PATIENCE * large.seconds, 0.5)
        for library, baseline in feature.baselines.items():
            theirs[library] = _runs(baseline, [inputs[0], inputs[-1]], [30, limit], again=5)
            limit = min(limit, max(theirs[library][1].seconds, 0.5))
        arguments = feature.command and feature.command(inputs[-1])
        command = measure(python, "-m", "varsolve", *arguments, limit=120) if arguments else ""
    best = [fastest([Run(), *(runs[k] for runs in theirs.values())]) for k in (0, 1)]
    library = next((f"{library} {best[1]}" for library, runs in theirs.items() if runs[1] is best[1]), "none")
    ratios = small.against(best[0])[0], large.against(best[1])[0]
    differ = large.against(best[1])[2] or small.against(best[0])[2]
    growth = times(large.seconds / ours[-2].seconds)
    row(name, f"{sizes[0]:g}, {sizes[-1]:g}", small.time, large, growth, library, *ratios, differ, command)
    aims = feature.aims or (math.nan, math.nan)
    score = min(them.seconds / us.seconds / aim for them, us, aim in zip(best, (small, large), aims, strict=True))
    return score, name, *ratios


def features() -> None:
    """The table of all features, and those with an aim ranked from the worst."""
    ratios = "faster by, small", "faster by, large"
    heading("feature", "sizes", "small", "large", "growth", "best baseline", *ratios, "risks differ by", "command")
    chosen = {name: f for name, f in FEATURES.items() if any(text in name for text in OPTIONS.only or [""])}
    results = []
    for name, feature in chosen.items():
        try:
            results.append(_report(name, feature))
        except Exception as error:
            row(name, f"failed: {error!r}")
    heading("score", "feature", *ratios)
    for score, *cells in sorted(result for result in results if not math.isnan(result[0])):
        row(f"{score:.2f}", *cells)
