"""The figures of Table 1 on models whose answers are known."""

import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from torch import nn

from varsolve import InputError
from varsolve.training import evaluate


def linear(weights, bias):
    model = nn.Linear(len(weights), 1)
    model.load_state_dict({"weight": torch.tensor([weights]).float(), "bias": torch.tensor([bias]).float()})
    return model


def test_a_threshold_has_its_closed_forms(device):
    """Class 1 is x > ½. A point at distance d inside its class has a share ½ + d/2ε of its draws right."""
    x, eps = (np.arange(1000)[:, None] + 0.5) / 1000, 0.2
    result = evaluate(linear([1], -0.5).to(device), x, np.ones(1000), eps=eps, draws=400)
    assert (result.clean, result.adv) == (50, 30)
    assert result.aug == pytest.approx(50, abs=0.2)
    assert result.prob_acc == pytest.approx({rho: 30 + 200 * eps * rho for rho in (0.1, 0.05, 0.01)}, abs=0.6)
    assert sum(result.pathological) == 500
    assert result.pathological[0] == pytest.approx(300, abs=4)


def test_pgd_finds_the_worst_case_of_a_linear_model():
    weights, x = np.array([1, -2, 0.5]), np.random.default_rng(0).normal(size=(500, 3))
    margin = x @ weights
    result = evaluate(linear(weights.tolist(), 0), x, margin > 0, eps=0.3, clamp=False, draws=1, batch_size=64)
    assert result.adv == pytest.approx(100 * np.mean(abs(margin) > 0.3 * 3.5))


class WrongOnSchedule(nn.Module):
    """Right on the data itself. Input k of 20 is wrong on exactly its first k perturbations."""

    seen = 0

    def forward(self, x):
        if (x == 0.5).all():
            return torch.ones(len(x))
        row = self.seen + torch.arange(len(x))
        self.seen += len(x)
        return torch.where(row % 20 > row // 20, -1.0, 1.0)


def test_prob_acc_needs_strictly_more_than_one_minus_rho():
    x, y = torch.full((20, 3), 0.5), torch.ones(20)
    result = evaluate(WrongOnSchedule(), x, y, eps=0.1, rhos=(0.1, 0.07, 0.01), attack=lambda _, x, y, eps: x)
    assert result.prob_acc == {0.1: 50, 0.07: 35, 0.01: 5}
    assert result.aug == pytest.approx(100 - 9.5)


def test_a_spike_is_pathological():
    class Spike(nn.Module):
        def forward(self, x):
            return (x - 0.5).abs().sum(1) - 1e-9

    result = evaluate(Spike(), torch.full((3, 2), 0.5), [1, 1, 1], eps=0.1)
    assert (result.clean, result.adv, result.aug, result.prob_acc[0.01]) == (0, 0, 100, 100)
    assert result.pathological == [0] * 100 + [3]


def test_at_eps_zero_every_figure_is_clean_and_the_model_is_untouched():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 3))
    x, y = torch.rand(333, 4), torch.randint(3, (333,))
    state = torch.get_rng_state()
    result = evaluate(model, x, y, eps=0)
    assert {result.adv, result.aug, *result.prob_acc.values()} == {result.clean}
    with torch.inference_mode():
        inferred = evaluate(model, x.clone(), y.clone(), eps=0.1)
    assert inferred == evaluate(model, x, y, eps=0.1)
    evaluate(model, x, y, eps=0.1, attack=lambda model, x, y, eps: torch.rand_like(x))
    assert model.training and model[0].num_batches_tracked == 0 and model[2].weight.grad is None
    assert torch.equal(state, torch.get_rng_state())
    wilson = binomtest(round(result.clean * 3.33), 333).proportion_ci(method="wilson")
    assert result.intervals["clean"] == pytest.approx((100 * wilson.low, 100 * wilson.high))


def test_a_users_attack_is_held_to_the_ball():
    x = np.array([[0.55], [0.65], [0.9]])
    result = evaluate(linear([1], -0.5), x, [1, 1, 1], eps=0.1, attack=lambda model, x, y, eps: x.zero_())
    assert (result.clean, result.adv) == (100, pytest.approx(200 / 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.full((2, 1), 200, np.uint8)}, "divide by 255"),
        ({"y": [0, 2]}, "knows 2 classes"),
        ({"y": [-1, 1]}, "one label 0, 1"),
        ({"y": [0]}, "one label 0, 1"),
        ({"y": ["a", "b"]}, "real numbers"),
        ({"model": linear([np.nan], 0)}, "NaN"),
        ({"attack": lambda model, x, y, eps: x[0]}, "shape of its inputs"),
        ({"model": nn.Sequential(linear([1], 0), nn.Sigmoid()), "eps": 0}, "ends in a sigmoid"),
        ({"rhos": [5]}, "rho"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"model": linear([1], 0), "x": [[0.1], [0.9]], "y": [0, 1], "eps": 0.1} | change)
