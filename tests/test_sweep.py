"""Sweeps: their limits and distances against closed forms and enumeration, their workers, and their folders."""

import csv
import itertools
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm

import varsolve as vs
from varsolve.cli import main
from varsolve.neighbours import pairs
from varsolve.sweeps import chain, minimisers

LINE = vs.Problem.from_points([0, 0.8, 2.2], [0, 0, 1], [2, 1, 2], eps=1)  # Example 5


def on_the_line(p, eps=1.0):
    """The lighter point gives up the overlap of length 2ε − 1.4."""
    return 0.2 * min(max(2 * eps - 1.4, 0) / (2 * eps) / p, 1)


def bumps(n, eps):
    x, y = np.meshgrid(*[(np.arange(n) + 0.5) * 2 / n - 1] * 2, indexing="ij")
    rho = np.exp(-5 * ((x + 0.4) ** 2 + y**2)), 1.5 * np.exp(-9 * (x - 0.3) ** 2 - 5 * (y - 0.2) ** 2)
    return vs.Problem.from_densities(*rho, [[-1, 1]] * 2, eps=eps)


def test_a_grid_is_sorted_certified_and_right():
    result = vs.sweep(LINE, p=[3, 0.1, 0.5, 0.1], eps=np.array([1, 0.5, 0.8]))
    grid = list(itertools.product([0.5, 0.8, 1], [0.1, 0.5, 3]))
    assert [(point.eps, point.p) for point in result] == grid
    assert result.column("risk") == pytest.approx([on_the_line(p, eps) for eps, p in grid], abs=1e-6)
    assert result.column("adversarial_risk") == pytest.approx([0] * 3 + [0.2] * 6)
    assert set(result.column("status")) == {"optimal"}
    assert result[-2].predict([0.5, 2.0]).tolist() == [0, 1]


@pytest.mark.parametrize("objective", ["modified", "original"])
def test_both_gamma_limits(objective):
    densities = (lambda x: norm.pdf(x[:, 0], -1)), (lambda x: norm.pdf(x[:, 0], 1))
    problem = vs.Problem.from_densities(*densities, [[-7, 7]], eps=0.5)
    result = vs.sweep(problem, p=[1e-9, 0.1, 1, 1e6], objective=objective, cells_per_eps=20)
    first, last = result[0], result[-1]
    assert (np.diff(result.column("risk")) < 0).all()
    assert first.risk == pytest.approx(first.mesh_adversarial_risk, abs=2e-6)
    assert abs(first.adversarial_risk - norm.sf(0.5)) <= first.adversarial_mesh_error < 0.02
    assert last.bayes_risk == pytest.approx(norm.sf(1), abs=1e-4)
    assert last.risk == pytest.approx(last.bayes_risk if objective == "modified" else 0, abs=2e-6)
    assert (first.adversarial_distance, last.bayes_distance) == pytest.approx((0, 0), abs=1e-6)


def test_a_sweep_under_the_step():
    result = vs.sweep(vs.load_problem("two_points"), psi="step", p=[0.01, 0.03])  # the lens, 0.037, is split or not
    assert result.column("risk").tolist() == [0.5, 0]
    assert result.column("adversarial_risk").tolist() == [0.5, 0.5]
    assert result[0].adversarial_distance == 0 < result[1].adversarial_distance


def test_a_mesh_can_have_another_limit_than_the_exact_one(capsys, tmp_path):
    X, y = [[0, 0], [0.02, 0.01], [1.05, 0.3], [1.07, 0.31]], [0, 0, 1, 1]  # the balls just miss, within one cell
    np.savez(tmp_path / "near.npz", X=X, y=y)
    (point,) = vs.sweep(vs.Problem.from_points(X, y, eps=0.52), p=[1e-12], mesh=2)
    assert (point.adversarial_risk, point.mesh_adversarial_risk, point.risk) == pytest.approx((0, 0.5, 0.5))
    flags = f"--data {tmp_path}/near.npz --eps 0.52 --p 0.1,1 --mesh 2 --no-plot --out {tmp_path}/out"
    assert main(["sweep", *flags.split()]) == 0
    assert "on the mesh" in capsys.readouterr().out


def test_the_limit_has_open_balls_and_needs_no_mesh_in_any_dimension():
    problem = vs.Problem.from_points([np.zeros(50), np.eye(50)[0]], [0, 1], eps=1, closed=True)
    result = vs.sweep(problem, eps=[0, 0.5, 0.6], psi="adversarial")
    assert result.column("risk").tolist() == [0, 0.5, 0.5]
    assert result.column("adversarial_risk").tolist() == [0, 0, 0.5]
    assert result[1].adversarial_distance is None


@pytest.mark.parametrize("objective", ["modified", "original"])
def test_distances_and_limits_match_enumeration(objective):
    rng, sets = np.random.default_rng(0), np.array(list(itertools.product([0, 1], repeat=7)))
    ambiguous = 0
    for _ in range(80):
        K = (rng.random((6, 7)) < 0.2) + np.eye(7)[rng.integers(7, size=6)]
        K, site, w = K / K.sum(axis=1, keepdims=True), rng.integers(7, size=6), rng.integers(3, size=(2, 6)) / 10
        problem, w = vs.Problem.from_kernel(K, site, *w), w / w.sum()
        own = np.eye(7)[site]
        nu = w.sum(axis=0) @ (K + own) / 2
        adversarial, bayes, support = (
            (sets @ B.T > 0) @ w[0] + ((1 - sets) @ B.T > 0) @ w[1] for B in (K + own, own, K)
        )
        for point in vs.sweep(problem, p=[0.4, 3], objective=objective):
            distance = (sets != point.labels) @ nu
            to_adversarial, to_bayes = (distance[risk < risk.min() + 1e-12] for risk in (adversarial, bayes))
            assert point.adversarial_distance == pytest.approx(to_adversarial.min(), abs=1e-12)
            assert point.adversarial_distance_bound == point.adversarial_distance
            assert point.bayes_distance == pytest.approx(to_bayes.min(), abs=1e-12)
            assert (point.adversarial_risk, point.bayes_risk) == pytest.approx((adversarial.min(), bayes.min()))
            limit = adversarial if objective == "modified" else support
            assert point.mesh_adversarial_risk == pytest.approx(limit.min())
            ambiguous += np.ptp(to_adversarial) > 0.05
    assert ambiguous > 10  # so the distance to an arbitrary minimiser would have failed


@pytest.mark.parametrize("with_density", [False, True])
def test_an_adversary_sees_the_atoms_in_its_ball(with_density):
    """At a large p the light atom keeps its own label, which no adversarial minimiser allows. Its ν is ¼ · ½."""
    atoms = [0, 0.5], [0, 1], [3, 1]
    problem = vs.Problem.from_points(*atoms, eps=1)
    if with_density:
        problem = vs.Problem.from_densities([1e-9] * 16, [0] * 16, [[-2, 2]], eps=1).with_points(*atoms)
    (point,) = vs.sweep(problem, p=[10])
    assert point.predict([0.5]) == 1
    assert (point.adversarial_distance, point.bayes_distance) == pytest.approx((1 / 8, 0), abs=1e-6)


@pytest.mark.parametrize("name", ["bumps", "plateau"])
@pytest.mark.parametrize("atoms", [False, True])
def test_second_cuts_without_all_arcs_find_or_bracket_the_distance(name, atoms, monkeypatch):
    x = np.tile(np.linspace(-1, 1, 40), (40, 1))
    plateau = vs.Problem.from_densities(x < 0.4, x > -0.4, [[-1, 1]] * 2, eps=0.2)
    problem, ps = bumps(40, 0.2) if name == "bumps" else plateau, [0.01, 0.3, 5]
    problem = problem.with_points([[0, 0]], [1], [1e-12]) if atoms else problem
    monkeypatch.setattr(vs.Cut, "_sweeps", lambda *_: 3000)  # the attack of a large mesh, which has margins
    full = vs.sweep(problem, p=ps).column("adversarial_distance")
    monkeypatch.setattr(minimisers, "_ARCS", 5e4)
    confined = vs.sweep(problem, p=ps)
    low, high = confined.column("adversarial_distance_bound"), confined.column("adversarial_distance")
    assert (low <= full + 1e-9).all() and (full <= high + 1e-9).all()
    assert (high - low).max() <= 0.02 * atoms


@pytest.mark.parametrize("threads", [1, 3])
def test_points_share_their_mesh_and_agree_with_separate_solves(threads, monkeypatch):
    monkeypatch.setattr("varsolve.stencil.THREADS", threads)
    monkeypatch.setattr("varsolve.sweeps.chain._BYTES_PER_THREAD", 1)
    problem, ps = bumps(80, 0.2), [0.02, 0.03, 0.05, 0.08]
    result = vs.sweep(problem, p=ps)
    assert result.column("risk") == pytest.approx([vs.solve(problem, p=p).risk for p in ps], abs=1e-6)
    assert result.column("gap").max() <= 1e-6
    assert all(point.mass is result[0].mass for point in result)


def test_from_p_1_on_the_original_optimum_is_only_scaled():
    ps = np.array([1, 2, 10, 100])
    result = vs.sweep(bumps(80, 0.2), p=ps, objective="original")
    assert result.column("risk") == pytest.approx(result[0].risk / ps, abs=1e-6)
    assert result.column("gap").max() <= 1e-6


def test_points_that_are_not_proved_warn_once():
    with pytest.warns(UserWarning, match="of 2 points are not proved optimal") as caught:
        vs.sweep(bumps(16, 0.3), p=[0.1, 0.2], method=vs.Gradient(start=0.5, steps=1), tol=1e-12)
    assert len(caught) == 1


def spread_over(**workers):
    problem = LINE.perturbed(kernel=lambda z: np.ones(len(z)))  # a closure, which plain pickle refuses
    result = vs.sweep(problem, p=np.linspace(0.2, 0.9, 8), eps=[0.8, 1], cells_per_eps=10, **workers)
    assert len(result) == 16
    assert result.column("risk") == pytest.approx([on_the_line(point.p, point.eps) for point in result], abs=0.03)
    return result.column("risk").tolist()


def test_threads_and_processes_give_the_same_points():
    with ThreadPoolExecutor(3) as threads:
        assert spread_over() == spread_over(executor=threads) == spread_over(jobs=2)


def test_a_dask_cluster_shares_the_work(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    options |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **options)
    with cluster, distributed.Client(cluster) as client:
        assert spread_over(executor=client.get_executor()) == spread_over()
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
        assert sum(counts) == 16 and min(counts) > 0
        assert vs.sweep(LINE, p=[0.5], executor=client)[0].risk == pytest.approx(0.12)


@pytest.fixture
def solved(monkeypatch):
    """The values of p that have been solved. The first attempt at 0.7 is interrupted."""
    done, finish, interrupts = [], chain.OneRadius._beside_limits, [KeyboardInterrupt()]

    def watched(self, setup, *solved):
        if setup.p == 0.7 and interrupts:
            raise interrupts.pop()
        done.append(setup.p)
        return finish(self, setup, *solved)

    monkeypatch.setattr(chain.OneRadius, "_beside_limits", watched)
    return done


def test_an_interrupted_command_keeps_its_points_and_goes_on(solved, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["sweep", "--problem", "example5", "--p", "0.3:0.9:4", "--json"]
    assert main(command) == 130
    (folder,) = (tmp_path / "results").iterdir()
    kept = json.loads((folder / "sweep.json").read_text())
    assert (kept["complete"], [point["p"] for point in kept["points"]]) == (False, [0.3, 0.5])
    assert "keeps 2 points" in capsys.readouterr().err

    assert main(command) == 0
    assert solved == [0.3, 0.5, 0.7, 0.9]
    points = json.loads(capsys.readouterr().out)["points"]
    assert points[:2] == kept["points"]
    assert [point["risk"] for point in points] == pytest.approx([on_the_line(p) for p in solved])
    with (folder / "sweep.csv").open() as file:
        assert [float(row["risk"]) for row in csv.DictReader(file)] == [point["risk"] for point in points]
    assert (folder / "sweep.png").read_bytes().startswith(b"\x89PNG")

    assert main([*command, "--objective", "original", "--no-plot"]) == 0
    assert len(list((tmp_path / "results").iterdir())) == 2


def test_the_interruption_holds_the_points_even_without_a_folder(solved):
    with ThreadPoolExecutor(1) as threads, pytest.raises(KeyboardInterrupt) as caught:
        vs.sweep(LINE, p=[0.3, 0.5, 0.7], executor=threads)
    assert caught.value.finished.column("p").tolist() == [0.3, 0.5]


def test_only_new_and_damaged_points_are_solved_again(solved, tmp_path):
    vs.sweep(LINE, p=[0.3, 0.5], out=tmp_path)
    (tmp_path / "points" / "eps1.0-p0.3" / "solution.npz").write_bytes(b"cut short")
    result = vs.sweep(LINE, p=[0.3, 0.4, 0.5], out=tmp_path)
    assert solved == [0.3, 0.5, 0.3, 0.4]
    assert result.column("risk") == pytest.approx([on_the_line(p) for p in (0.3, 0.4, 0.5)])


def test_a_sweep_over_networks_is_picked_up_for_the_same_weights_only(solved, tmp_path):
    torch = pytest.importorskip("torch")

    def run(seed):
        torch.manual_seed(seed)
        return vs.sweep(vs.load_problem("normals"), p=0.5, mesh=30, hypothesis=torch.nn.Linear(1, 1), out=tmp_path)[0]

    first, again = run(0), run(0)
    assert solved == [0.5]
    assert again.decision_function([-1, 1]).tolist() == first.decision_function([-1, 1]).tolist()
    with pytest.raises(vs.InputError, match="differs in its hypothesis"):
        run(1)


def peaked(height):
    """Densities whose peak lies on a quadrature node, and is too narrow for any probe."""
    return vs.Problem.from_densities(
        lambda x: 1 + height * (abs(x[:, 0] - x[0, 0]) < 1e-12) * (len(x) < 4096), lambda x: x[:, 0], [[0, 1]], eps=0.1
    )


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"objective": "original"}, "objective"),
        ({}, {"tol": 1e-3}, "tol"),
        ({}, {"mesh": 40}, "mesh"),
        ({}, {"method": vs.Cut(stored=True)}, "method"),
        ({}, {"problem": LINE.with_points([5], [1])}, "data"),
        ({}, {"problem": LINE.perturbed(norm=1)}, "norm"),
        ({"problem": LINE.perturbed(kernel=vs.Gaussian(1))}, {"problem": LINE.perturbed(kernel="gaussian")}, "kernel"),
        ({"psi": [(0, 0), (0.5, 1), (1, 1)]}, {"psi": [(0, 0), (0.4, 1), (1, 1)]}, "psi"),
        ({"problem": peaked(0), "mesh": 20}, {"problem": peaked(1), "mesh": 20}, "data"),
    ],
)
def test_a_folder_never_mixes_two_sweeps(first, second, cause, tmp_path):
    common = {"problem": LINE, "eps": [0.3], "out": tmp_path}
    vs.sweep(**common | first)
    table = (tmp_path / "sweep.csv").read_bytes()
    with pytest.raises(vs.InputError, match=f"differs in its {cause}"):
        vs.sweep(**common | second)
    vs.sweep(**common | first)
    assert (tmp_path / "sweep.csv").read_bytes() == table


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("", 2, "--p, --eps or both"),
        ("--p 0.1,,2", 2, "neither a list"),
        ("--p 1:2:3:lin", 2, "neither a list"),
        ("--p 0:1:5:log", 2, "above 0"),
        ("--p 0.1:1:1", 2, "at least 2"),
        ("--p 0.1,nan", 2, "p must be a finite number"),
        ("--p 0:1:3", 2, "p must be a finite number > 0"),
        ("--eps 1,-1", 2, "eps must be"),
        ("--p 0.1,1 --psi adversarial", 2, "no effect"),
        ("--p 0.1,1 --jobs 0", 2, "jobs must be"),
        ("--p 0.1:1:1000000000000", 3, "past the limit"),
        ("--p 0.1:1:200 --eps 0.1:1:200", 3, "past the limit"),
    ],
)
def test_bad_flags_are_refused_before_any_work(flags, status, cause, tmp_path, capsys):
    assert main(["sweep", "--problem", "example5", "--out", str(tmp_path / "out"), *flags.split()]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "keywords",
    [{}, {"p": []}, {"p": "0.1"}, {"p": [[1]]}, {"p": 1, "executor": 4}, {"p": 1, "objectiv": "max"}],
    ids=str,
)
def test_bad_keywords_are_refused(keywords):
    with pytest.raises(vs.InputError):
        vs.sweep(LINE, **keywords)


def test_the_picture_shows_the_points_their_limits_and_their_classifiers():
    result = vs.sweep(LINE, p=np.geomspace(0.01, 10, 7))
    risks, distances, *strip, _ = result.plot(Figure()).axes
    drawn = {line.get_label(): line.get_ydata() for line in risks.lines}
    assert drawn["optimum"] == pytest.approx([on_the_line(point.p) for point in result])
    assert (drawn["adversarial risk"][0], drawn["Bayes risk"][0], risks.get_xscale()) == (pytest.approx(0.2), 0, "log")
    assert distances.lines[0].get_ydata().tolist() == result.column("adversarial_distance").tolist()
    assert (len(strip), strip[0].get_title(), strip[-1].get_title()) == (6, "p = 0.01", "p = 10")


@pytest.mark.parametrize("closed", [False, True])
def test_a_cloud_is_measured_once_for_its_accuracy_and_loss(closed, monkeypatch):
    rng, searches, radii = np.random.default_rng(0), [], [0, 0.25, 1, 1.5, 2, 9]
    problem = vs.Problem.from_points(rng.integers(4, size=(60, 6)), np.arange(60) % 2, eps=1, closed=closed)

    def risks(loss, closed):
        each = (problem.perturbed(eps=eps, closed=closed) for eps in radii)
        return np.array([vs.solve(here, psi="adversarial", loss=loss).risk for here in each])

    expected = risks("logistic", closed), risks("logistic", False), 1 - risks("zero-one", closed)
    monkeypatch.setattr(pairs, "search", lambda *given, search=pairs.search: searches.append(1) or search(*given))
    result = vs.sweep(problem, eps=radii, psi="adversarial", loss="logistic")
    assert len(searches) == 1
    for name, values in zip(["risk", "adversarial_risk", "robust_accuracy"], expected, strict=True):
        assert result.column(name) == pytest.approx(values, abs=1e-12)
    assert (result[-1].risk, result[-1].robust_accuracy) == pytest.approx((np.log(2), 0.5))
    with ThreadPoolExecutor(2) as executor:
        spread = vs.sweep(problem, eps=radii, psi="adversarial", loss="logistic", executor=executor)
    assert np.array_equal(spread.column("risk"), result.column("risk"))
    assert len(searches) == 2
    labels = [ax.get_ylabel() for ax in result.plot(Figure()).axes]
    assert labels[:2] == ["risk, logistic loss (nats)", "robust accuracy (%)"]


def test_the_limits_under_a_surrogate_loss_are_those_of_that_loss(tmp_path):
    entropy = 0.4 * np.log(1.5) + 0.2 * np.log(3)  # the masses 0.2 and 0.4 meet
    result = vs.sweep(LINE, p=[0.1, 0.5], loss=lambda margin: np.logaddexp(0, -margin), out=tmp_path)
    assert [result[0].risk, result[1].adversarial_risk, result[1].mesh_adversarial_risk] == pytest.approx([entropy] * 3)
    assert result.column("robust_accuracy") == pytest.approx([1 - on_the_line(p) for p in (0.1, 0.5)])
    with pytest.raises(vs.InputError, match="differs in its loss"):
        vs.sweep(LINE, p=[0.1, 0.5], loss=lambda margin: np.exp(-margin), out=tmp_path)


def test_a_sweep_of_a_table_names_its_rows_and_keeps_its_text_out_of_the_csv(tmp_path, capsys):
    (tmp_path / "=t.csv").write_text("=a,kind\n0,=1+1\n100,@b\n300,@b\n")
    command = f"sweep --data {tmp_path}/=t.csv --psi adversarial --eps 0,1,2 --no-plot --out {tmp_path}/out"
    assert main(command.split()) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert all(text in printed for text in ["3 used", "100.00%", "No pair", "from 100 to 300"])
    assert not {"=", "@"} & set((tmp_path / "out/sweep.csv").read_text())
