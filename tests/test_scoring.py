"""Scoring given classifiers, against closed forms, enumeration and plain Monte Carlo."""

import copy
import json
import math
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
import torch
from scipy import integrate, optimize, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import varsolve as vs
from varsolve.cli import main
from varsolve.scoring import held_out
from varsolve.scoring.report import held_out_lines

PENGUINS = Path(__file__).parents[1] / "docs" / "penguins.csv"
BILL, SPECIES = ["bill_length_mm", "bill_depth_mm"], ["Adelie", "Chinstrap"]
SOURCE = f"--data {PENGUINS} --features {','.join(BILL)} --label-column species --classes {','.join(SPECIES)}"
DUAL = {1: math.inf, 2: 2, math.inf: 1}


def blobs(d, n=60, seed=0):
    """Return points, labels, and the unit vector that separates the classes best."""
    rng = np.random.default_rng(seed)
    y, w = rng.integers(2, size=n), rng.normal(size=d)
    w /= np.linalg.norm(w)
    return rng.normal(size=(n, d)) + np.outer(2 * y - 1, w), y, w


def matched(X, y, eps, norm):
    """Return the adversarial optimum, as the size of a largest matching of overlapping balls."""
    overlap = np.linalg.norm(X[y == 0, None] - X[y == 1], norm, axis=2) < 2 * eps
    return overlap[optimize.linear_sum_assignment(overlap, maximize=True)].sum() / len(y)


def birds():
    table = pd.read_csv(PENGUINS).dropna(subset=BILL)
    return table[table.species.isin(SPECIES)]


def penguins(**options):
    options = {"eps": 1, "features": BILL, "classes": SPECIES} | options
    return vs.Problem.from_csv(PENGUINS, label_column="species", **options)


def risk(problem, classifier, **settings):
    """Return the risk alone, with no solve."""
    return held_out(problem, classifier, problem, **settings)


def linear_module(w, b=0.0):
    module = torch.nn.Linear(len(w), 1).double()
    module.load_state_dict({"weight": torch.tensor(np.array([w]), dtype=float), "bias": torch.tensor([b], dtype=float)})
    return module


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("d", [1, 2, 12])
def test_a_linear_model_of_any_kind_loses_the_rows_within_the_dual_norm(d, norm):
    X, y, w = blobs(d)
    margin = (2 * y - 1) * (X @ w + 0.1) - 0.3 * np.linalg.norm(w, DUAL[norm])
    problem = vs.Problem.from_points(X, y, eps=0.3, norm=norm)
    kinds = [((w, 0.1), "exact"), (lambda x: x @ w + 0.1, "searched"), (linear_module(w, 0.1), "searched")]
    for classifier, how in kinds:
        result = vs.score(problem, classifier, psi="adversarial")
        assert sorted(result.lost_rows) == np.flatnonzero(margin < 0).tolist()
        assert (result.how, result.lower_estimate) == (how, how == "searched")
        assert result.excess == pytest.approx((margin < 0).mean() - matched(X, y, 0.3, norm))
        logistic = risk(problem, classifier, psi="adversarial", loss="logistic").losses
        assert logistic == pytest.approx(np.logaddexp(0, -margin), abs=1e-3 if how == "searched" else 1e-12)


@pytest.mark.parametrize(("closed", "lost"), [(False, []), (True, [1])])
def test_a_ball_that_touches_the_plane_meets_class_0_only_if_closed(closed, lost):
    problem = vs.Problem.from_points([0.1, 0.4], [0, 1], eps=0.15, closed=closed)
    for classifier in ([1], -0.25), lambda x: x.round(12) > 0.25:
        result = vs.score(problem, classifier, psi="adversarial")
        assert (result.lost_rows.tolist(), result.excess) == (lost, 0)


@pytest.mark.parametrize("d", [1, 2, 3, 40])
@pytest.mark.parametrize("objective", ["modified", "original"])
def test_the_caps_of_a_linear_rule_follow_the_beta_distribution(d, objective):
    X, y, w = blobs(d)
    margin, problem = (2 * y - 1) * (X @ w), vs.Problem.from_points(X, y, eps=2)
    share = stats.beta.sf((1 + margin / 2) / 2, (d + 1) / 2, (d + 1) / 2)
    expected = np.maximum(np.minimum(share / 0.7, 1), (margin < 0) * (objective == "modified"))
    exact, sampled = (risk(problem, f, p=0.7, objective=objective) for f in ((w, 0), lambda x: x @ w > 0))
    assert exact.how == "exact" and exact.losses == pytest.approx(expected, abs=1e-12)
    assert sampled.how == "sampled" and sampled.risk == pytest.approx(expected.mean(), abs=1e-3)


@pytest.mark.parametrize(("d", "norm"), [(2, 1), (2, math.inf), (6, math.inf), (6, 1)])
def test_other_balls_agree_with_monte_carlo(d, norm):
    X, y, w = blobs(d, n=20)
    rng = np.random.default_rng(1)
    z = rng.uniform(-1, 1, (100_000, d))
    z = np.sign(z) * rng.dirichlet(np.ones(d + 1), len(z))[:, :d] if norm == 1 else z
    share = (((X @ w)[:, None] + z @ w > 0) != y[:, None]).mean(axis=1)
    problem = vs.Problem.from_points(X, y, eps=1, norm=norm)
    for classifier in (w, 0), lambda x: x @ w:
        assert risk(problem, classifier, psi="linear", objective="original").losses == pytest.approx(share, abs=8e-3)


@pytest.mark.parametrize("objective", ["modified", "original", "max"])
def test_a_surrogate_under_cvar_is_the_mean_of_its_worst_share(objective):
    def loss(t):
        return np.logaddexp(0, -(0.3 - 2 * t))

    own, floor = loss(0), 0 if objective == "modified" else -1
    cvar = integrate.quad(lambda t: loss(max(t, floor)) / 2, -0.6, 1, points=[0])[0] / 0.8
    problem = vs.Problem.from_points([0.15, -0.15], [1, 0], eps=1)
    for classifier in ([2], 0), lambda x: 2 * x:
        result = risk(problem, classifier, p=0.8, loss="logistic", objective=objective)
        assert result.losses == pytest.approx([max(own, cvar) if objective == "max" else cvar] * 2, abs=1e-5)


def test_the_three_objectives_differ_under_a_surrogate():
    problem = vs.Problem.from_kernel([[0, 0.5, 0.5]], [0], [0], [1])
    f = 1 - np.array([3.0, 4.0, 0.0])  # hinge losses of 3 at the point, and 4 and 0 around it
    risks = [
        vs.score(problem, f.take, psi="linear", loss="hinge", objective=o).risk for o in ("original", "max", "modified")
    ]
    assert risks == pytest.approx([2, 3, 3.5])


@pytest.mark.parametrize("name", ["cvar-0.4", "ess-sup", "jump", "smooth"])
def test_on_a_finite_space_the_excess_is_over_the_enumerated_optimum(name):
    space, labels = oracles.random_space(3), np.arange(8) % 3 == 0
    settings, psi = oracles.PSIS[name]
    result = vs.score(vs.Problem.from_kernel(*space), labels.take, **settings)
    assert result.risk == pytest.approx(oracles.risk(space, labels, psi, True))
    assert result.optimum == pytest.approx(oracles.enumerated(space, psi, True), abs=1e-6)


def test_on_densities_a_rule_is_scored_on_the_mesh():
    result = vs.score(vs.load_problem("normals"), ([1], -0.5), psi="adversarial")
    assert result.risk == pytest.approx((oracles.normal_tail(1) + 0.5) / 2, abs=1e-3)
    assert (result.how, result.interval, result.summary()["lost_rows"]) == ("mesh", None, None)


def distances_to_wrong_leaves(tree, X, y, norm):
    nodes, best = [(0, np.full(X.shape[1], -np.inf), np.full(X.shape[1], np.inf))], np.full(len(X), np.inf)
    for node, low, high in nodes:
        if tree.children_left[node] < 0:
            distance = np.linalg.norm(X - X.clip(low, high), norm, axis=1)
            best = np.where(y != tree.value[node].argmax(), np.minimum(best, distance), best)
        else:
            cut = np.arange(X.shape[1]) == tree.feature[node]
            nodes.append((tree.children_left[node], low, np.where(cut, tree.threshold[node], high)))
            nodes.append((tree.children_right[node], np.where(cut, tree.threshold[node], low), high))
    return best


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("d", [2, 20])
def test_the_search_finds_nearly_all_that_a_tree_loses_and_nothing_else(d, norm):
    X, y, _ = blobs(d, n=200, seed=d)
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    distance = distances_to_wrong_leaves(tree.tree_, X, y, norm)
    problem = vs.Problem.from_points(X, y, eps=np.median(distance), norm=norm)
    found, lost = risk(problem, tree, psi="adversarial").lost_rows, np.flatnonzero(distance < np.median(distance))
    assert set(found) <= set(lost) and len(found) >= 0.9 * len(lost)


@pytest.mark.parametrize("loss", ["zero-one", "hinge"])
def test_a_search_never_ends_below_the_optimum(loss):
    """This model is right on a ball around each point in turn, so it is wrong only in slivers of high dimension."""
    X, y, _ = blobs(30, n=40)

    def model(x):
        near = np.linalg.norm(x[:, None] - X, axis=2)
        return 2.0 * (2 * y[near.argmin(axis=1)] - 1)

    result = vs.score(vs.Problem.from_points(X, y, eps=3.3), model, psi="adversarial", loss=loss, effort=0.01)
    assert result.risk >= result.optimum > 0.1


def test_only_the_adversary_sees_a_single_wrong_point():
    example5 = vs.load_problem("example5")

    def model(x):
        return (abs(x - 2.2) < 1) | (x == 0.8)

    assert vs.score(example5, model, psi="ess-sup").risk == pytest.approx(0.2)
    assert vs.score(example5, model, psi="adversarial").risk == pytest.approx(0.6)
    assert vs.score(example5.perturbed(kernel="remark11"), model, psi="ess-sup").risk == pytest.approx(0.6)


@pytest.mark.parametrize(
    "settings",
    [{"psi": "adversarial"}, {"psi": "adversarial", "loss": "logistic"}, {"p": 0.3}, {"loss": "squared", "p": 0.3}],
    ids=str,
)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_saved_solution_has_no_excess_on_its_own_problem(d, settings, tmp_path):
    X, y, _ = blobs(d, n=12)
    problem = vs.Problem.from_points(X, y, eps=0.5 * d, standardize=True)
    result = vs.score(problem, vs.load_solution(vs.solve(problem, **settings).save(tmp_path)), **settings)
    assert result.excess == 0 and not result.lower_estimate and not result.notes
    assert result.losses.mean() == pytest.approx(result.optimum) and result.optimum > 0


def test_a_solution_is_read_in_its_own_units_order_of_features_and_order_of_classes():
    table, solved = birds(), penguins(eps=0.3, standardize=True, features=BILL[::-1], classes=SPECIES[::-1])
    solution = vs.solve(solved, psi="adversarial")
    result = vs.score(penguins(eps=0), solution, psi="adversarial")
    assert sorted(result.lost_rows) == (table.index[solution.predict(table) != table.species] + 2).tolist() != []
    assert result.notes == ("The solution was found for other settings: eps = 0.3.",)


@pytest.mark.parametrize("classes", [SPECIES, SPECIES[::-1]])
def test_a_linear_pipeline_is_exact_whatever_the_units_and_orders(classes):
    table = birds()
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = GridSearchCV(pipeline, {"logisticregression__C": [1]}, cv=2).fit(table[BILL[::-1]], table.species)
    margin = model.decision_function(table[BILL[::-1]]) * np.where(table.species == "Chinstrap", 1, -1)
    expected = np.logaddexp(0, 0.2 * np.linalg.norm(model.best_estimator_[1].coef_) - margin)
    problem = penguins(eps=0.2, standardize=True, classes=classes)
    result = risk(problem, model, psi="adversarial", loss="logistic")
    assert result.how == "exact" and result.losses == pytest.approx(expected, rel=1e-9)
    assert result.rows.tolist() == (table.index + 2).tolist()


def test_a_linear_model_of_curved_features_or_with_its_own_threshold_is_searched():
    X, y, _ = blobs(2)
    problem = vs.Problem.from_points(X, y, eps=0.2)
    curved = make_pipeline(PolynomialFeatures(), LogisticRegression()).fit(X, y)
    assert risk(problem, curved, psi="adversarial").how == "searched"
    wary = FixedThresholdClassifier(LogisticRegression(), threshold=0.9, response_method="predict_proba").fit(X, y)
    rule = wary.estimator_.coef_, wary.estimator_.intercept_ - math.log(9)
    assert risk(problem, wary, psi="adversarial").risk == risk(problem, rule, psi="adversarial").risk


def test_probabilities_are_turned_into_the_scores_of_the_loss():
    X, y, _ = blobs(2)
    forest = RandomForestClassifier(5, max_depth=2, random_state=0).fit(X, y)
    result = risk(vs.Problem.from_points(X, y, eps=0), forest, loss="squared")
    assert result.risk == pytest.approx(4 * np.square(forest.predict_proba(X)[:, 1] - y).mean())


@pytest.mark.parametrize("ending", [torch.nn.Identity(), torch.nn.Softmax(1), torch.nn.LogSoftmax(1)], ids=repr)
def test_a_module_is_scored_in_evaluation_mode_and_left_as_it_was(ending):
    X, y, _ = blobs(4)
    torch.manual_seed(0)
    last = torch.nn.Linear(4, 2)
    module = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.BatchNorm1d(4, eps=1e-12), last, ending
    )
    module[1].eval(), last.bias.requires_grad_(False)
    before, state = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    problem = vs.Problem.from_points(X.reshape(-1, 2, 2), y, eps=0.3, norm="inf", standardize=True)
    with torch.inference_mode():
        result = risk(problem, module, psi="adversarial", loss="logistic")
    rule = [np.diff(part.detach().numpy(), axis=0) for part in (last.weight, last.bias)]
    assert result.losses == pytest.approx(risk(problem, rule, psi="adversarial", loss="logistic").losses, abs=1e-5)
    assert [part.training for part in module] == [True, False, True, True, True] and last.weight.grad is None
    assert all(map(torch.equal, [*before.values(), state], [*module.state_dict().values(), torch.get_rng_state()]))


def test_a_run_gets_its_own_pixels_channels_and_order_of_classes(tmp_path, capsys):
    from varsolve.training import evaluate, load_model, train

    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100)
    X = (rng.integers(0, 200, (100, 5, 5, 3)) + 55 * y[:, None, None, None] * [1, 0, 0]).astype(np.uint8)
    np.savez(tmp_path / "images.npz", X=X, y=y)
    options = {"arch": "mlp", "algorithm": "erm", "eps": 0.05, "epochs": 30, "verbose": False}
    run = train(tmp_path / "images.npz", out=tmp_path / "run", classes=["1", "0"], **options)
    pgd = evaluate(load_model(run), X.transpose(0, 3, 1, 2) / 255, 1 - y, eps=0.05, draws=1)
    result = vs.score(vs.Problem.from_points(X, y, eps=0.05 * 255, norm="inf"), run, psi="adversarial")
    assert result.standard_risk == pytest.approx(1 - pgd.clean / 100) and result.standard_risk < 0.3
    assert result.standard_risk < 1 - pgd.adv / 100 <= result.risk + 1e-9 < 1.05 - pgd.adv / 100
    assert main(f"score --data {tmp_path}/images.npz --eps 0 --run {run} --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["risk"] == pytest.approx(result.standard_risk)


def test_repeated_rows_are_each_named_and_counted():
    problem = vs.Problem.from_points([0, 5, 0, 0, 9], [0, 1, 1, 1, 1], [1, 0, 2, 2, 1], eps=1)
    result = vs.score(problem, ([1], -3), psi="adversarial")
    assert (result.lost_rows.tolist(), result.rows.tolist()) == ([2, 3], [0, 2, 3, 4])
    assert (result.risk, result.optimum) == pytest.approx((4 / 6, 1 / 6))


def test_a_solution_for_two_images_loses_the_held_out_ones_near_their_bisector():
    X, y, w = blobs(100)
    fitted = vs.Problem.from_points([-w, w], [0, 1], eps=0.5)
    result = held_out(fitted, vs.solve(fitted, psi="adversarial"), fitted.with_rows(X, y), psi="adversarial")
    assert sorted(result.lost_rows) == np.flatnonzero((2 * y - 1) * (X @ w) < 0.5).tolist()


def test_the_held_out_risk_of_a_solution_is_that_of_its_predictions():
    X, y, _ = blobs(2)
    fitted = vs.Problem.from_points(X[:30], y[:30], eps=0.4)
    solution, z = vs.solve(fitted, p=0.5, cells_per_eps=4), 0.4 * oracles.ball_nodes(2, 2, 4000)
    expected = oracles.real_risk(solution.predict, X[30:], y[30:], np.ones(30), z, oracles.cvar(0.5))
    result = held_out(fitted, solution, fitted.with_rows(X[30:], y[30:]), p=0.5, effort=0.2)
    assert result.risk == pytest.approx(expected, abs=5e-3)


def test_an_infinite_held_out_risk_comes_with_that_of_the_labels():
    problem, settings = vs.Problem.from_points([0, 10], [0, 1], eps=1), {"psi": "adversarial", "loss": "logistic"}
    test = problem.with_rows([1, 2, 8, 9], [0, 0, 0, 1])
    risk = held_out(problem, vs.solve(problem, **settings), test, **settings)
    assert (risk.risk, risk.zero_one.risk, risk.zero_one.lost_rows.tolist()) == (math.inf, 0.25, [2])
    text = "\n".join(held_out_lines(risk))
    assert "its 0-1 risk   0.250000" in text and text.count("interval") == 1 and "inf to" not in text


@pytest.mark.parametrize("shape", [(4, 4), (16,), (4, 4, 1)])
def test_a_convolution_asks_for_an_axis_of_channels(shape):
    problem = vs.Problem.from_points(np.arange(32).reshape(2, *shape), [0, 1], eps=1)
    module = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 4), torch.nn.Flatten())
    with pytest.raises(vs.InputError, match=r"needs X of shape \(rows, 1, height, width\)"):
        vs.score(problem, module, psi="adversarial")


def test_the_held_out_intervals_are_wilsons_and_students():
    X, y, w = blobs(3, n=200)
    fitted = vs.Problem.from_points(X[:100], y[:100], eps=0.5)
    margin, test = (2 * y[100:] - 1) * (X[100:] @ w) - 0.5, fitted.with_rows(X[100:], y[100:])
    errors = vs.score(fitted, (w, 0), test=test, psi="adversarial").test
    assert errors.interval == pytest.approx(stats.binomtest((margin < 0).sum(), 100).proportion_ci(method="wilson"))
    hinge = held_out(fitted, (w, 0), test, psi="adversarial", loss="hinge")
    assert hinge.interval == pytest.approx(stats.ttest_1samp(np.maximum(1 - margin, 0), 0).confidence_interval())


@pytest.mark.parametrize(
    ("classifier", "settings", "message"),
    [
        (([1, 2, 3], 0), {}, "needs 2 weights and one offset"),
        (3, {}, "must be a solution"),
        (LogisticRegression, {}, "is a class"),
        (LogisticRegression(), {}, "not fitted"),
        (LogisticRegression().fit(np.eye(3, 2), [0, 1, 2]), {}, r"has the classes \[0, 1, 2\]"),
        (LogisticRegression().fit(np.eye(3), [0, 1, 1]), {}, "fitted on 3 features"),
        (LogisticRegression().fit(pd.DataFrame(np.eye(2), columns=["a", "b"]), [0, 1]), {}, r"fitted on \['a', 'b'\]"),
        (lambda x: x[:, 0] / 100, {}, "seems to give probabilities"),
        (lambda x: x, {}, "one value for each"),
        (lambda x: x[:, 0] * np.nan, {}, "gives NaN"),
        (lambda x: np.where(x[:, 0] > 44, "Gentoo", "Adelie"), {}, "but the classes are"),
        (lambda x: x[:, 0] > 44, {"loss": "hinge"}, "gives only labels"),
        (torch.nn.Linear(2, 3), {}, "1 or 2 logits"),
        (torch.nn.Linear(3, 1), {}, "cannot take points"),
        (([1, 0], -44), {"test": penguins(standardize=True)}, "features and units"),
        (([1, 0], -44), {"hypothesis": "linear"}, "compares with all classifiers"),
    ],
)
def test_bad_classifiers_are_refused_by_cause(classifier, settings, message):
    with pytest.raises(vs.InputError, match=message):
        vs.score(penguins(), classifier, psi="adversarial", **settings)


def test_the_command_scores_a_rule_in_raw_units_and_a_solution_on_held_out_rows(tmp_path, capsys):
    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    table = birds()
    margin = (table.bill_length_mm - 44) * np.where(table.species == "Chinstrap", 1, -1)
    reversed_source = SOURCE.replace("Adelie,Chinstrap", "Chinstrap,Adelie")
    found = json.loads(
        run(f"score {reversed_source} --standardize --eps 0.2 --psi adversarial --linear -1,0,44 --json")
    )
    assert sorted(found["lost_rows"]) == (table.index[margin < 0.2 * table.bill_length_mm.std(ddof=0)] + 2).tolist()
    assert found["excess"] == found["risk"] - found["optimum"] > 0 and found["test_risk"] is None

    flags = f"{SOURCE} --eps 1 --psi adversarial --test-fraction 0.3"
    solved = json.loads(run(f"solve {flags} --no-plot --out {tmp_path} --json"))
    assert solved["test_rows"] == 65 and solved["test_interval"][0] < solved["test_risk"] < solved["test_interval"][1]
    out = run(f"score {flags} --solution {tmp_path}")
    assert "No excess" in out and f"held-out risk  {solved['test_risk']:.6f}  only a lower estimate" in out


@pytest.mark.parametrize("classes", [(True, False), (False, True), (1, -1), (-1, 1)])
def test_a_function_that_gives_the_names_of_the_classes_is_read_by_them(classes):
    problem = vs.Problem.from_points([0, 5], classes, eps=1, classes=classes)
    result = vs.score(problem, lambda X: np.where(X[:, 0] > 2.5, classes[1], classes[0]))
    assert result.risk == 0
    assert any("read as class names" in note for note in result.notes) == (classes == (1, -1))


def test_a_named_kernel_that_leans_to_one_side_is_not_mirrored():
    class Rightwards(vs.Kernel):
        name = "rightwards"

    X = np.c_[np.zeros(40), np.arange(40.0)]
    problem = vs.Problem.from_points([*X, [9, 0]], [0] * 40 + [1], eps=1, kernel=Rightwards(lambda z: z[:, 0] > 0))
    risk = held_out(problem, lambda X: X[:, 0] > 1e-9, problem, psi="linear").risk
    assert risk == pytest.approx(40 / 41, abs=0.01)
