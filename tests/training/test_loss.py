"""`prl_loss` against (37), (38) and Algorithm 1 of [G], written out plainly."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from varsolve import InputError
from varsolve.training import prl_loss

EPS, M = 0.3, 20


def network():
    return nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 3)).double()


def batch(n=32):
    return torch.rand(n, 5, dtype=torch.float64), torch.randint(3, (n,))


def losses_at_draws(model, x, y, generator):
    noise = x.new_empty(M, *x.shape).uniform_(-EPS, EPS, generator=generator)
    return torch.stack([cross_entropy(model((x + delta).clamp(0, 1)), y, reduction="none") for delta in noise])


def assert_same_value_and_gradient(model, ours, theirs):
    torch.testing.assert_close(ours, theirs)
    weights = list(model.parameters())
    gradient = torch.autograd.grad(ours, weights)
    torch.testing.assert_close(gradient, torch.autograd.grad(theirs, weights))
    assert all(part.any() for part in gradient)


@pytest.mark.parametrize("modified", [True, False])
@pytest.mark.parametrize("p", [1e-12, 0.01, 0.05, 0.1, 0.125, 0.15, 0.3, 0.5, 0.99, 1])
def test_value_and_gradient_are_those_of_plain_autograd(p, modified, device):
    model, (x, y) = network().to(device), (part.to(device) for part in batch())
    losses = losses_at_draws(model, x, y, torch.Generator(device).manual_seed(1))
    # (37) is piecewise linear in α, so one of the losses attains its infimum. Below 1/M it no longer changes.
    level = max(p, 1 / M)
    values = torch.stack([a + torch.where(losses > a, losses - a, 0).mean(0) / level for a in losses])
    cvar, own = values.min(0).values, cross_entropy(model(x), y, reduction="none")
    if p == 1:
        assert 0 < (own > cvar).sum() < len(y)  # both branches of the maximum are tested
    ours = prl_loss(model, x, y, eps=EPS, p=p, modified=modified, generator=torch.Generator(device).manual_seed(1))
    assert_same_value_and_gradient(model, ours, (torch.maximum(own, cvar) if modified else cvar).mean())


@pytest.mark.parametrize("modified", [True, False])
@pytest.mark.parametrize(
    ("cvar", "p", "rate"), [("algorithm1", 0.1, 1), ("algorithm1", 0.01, 0.1), ("authors", 0.3, 1 / 32)]
)
def test_algorithm_1_follows_its_pseudocode(cvar, p, rate, modified):
    model, (x, y) = network(), batch()
    generator = torch.Generator().manual_seed(1)
    first = losses_at_draws(model, x, y, generator).detach().sort(0).values[-math.ceil(p * M)]
    alpha = torch.ones_like(first) if cvar == "authors" else first
    generator.manual_seed(1)
    for _ in range(5):
        losses = losses_at_draws(model, x, y, generator)
        alpha -= rate * (1 - (losses >= alpha).sum(0).double() / (p * M))
    value, own = alpha + (losses - alpha).clamp(min=0).sum(0) / (p * M), cross_entropy(model(x), y, reduction="none")
    generator.manual_seed(1)
    ours = prl_loss(model, x, y, eps=EPS, p=p, modified=modified, cvar=cvar, generator=generator)
    assert_same_value_and_gradient(model, ours, (torch.where(value > own, value, own) if modified else value).mean())


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_the_cvar_of_a_uniform_loss_is_its_upper_tail(p):
    x = torch.full((64, 1), 5.0)
    value = prl_loss(nn.Identity(), x, x, eps=2, p=p, samples=2000, loss=lambda out, y: out - y, clamp=False)
    assert value.item() == pytest.approx(2 * (1 - p), abs=0.02)


def test_the_modified_loss_sees_a_spike_that_the_original_misses():
    x = torch.full((4, 1), 0.5)
    options = {"eps": 0.25, "p": 0.1, "loss": lambda out, y: (out == y).float()}
    assert prl_loss(nn.Identity(), x, x, modified=False, **options) == 0
    assert prl_loss(nn.Identity(), x, x, **options) == 1


def test_one_logit_is_class_1_against_class_0():
    model, x, y = nn.Linear(5, 1), torch.rand(8, 5), torch.randint(2, (8,))
    expected = nn.functional.binary_cross_entropy_with_logits(model(x)[:, 0], y.float())
    torch.testing.assert_close(prl_loss(model, x, y, eps=0, p=0.3), expected)
    torch.testing.assert_close(prl_loss(model, x, y.float()[:, None], eps=0, p=0.3), expected)
    with pytest.raises(InputError, match="ends in a sigmoid"):
        prl_loss(nn.Sequential(model, nn.Sigmoid(), nn.Flatten(0)), x, y, eps=0, p=0.3)


@pytest.mark.parametrize("training", [True, False])
def test_modes_and_batch_norm_are_as_after_one_ordinary_call(training):
    model = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.BatchNorm1d(8), nn.Linear(8, 3)).double()
    model.train(training)[2].eval()  # a frozen layer
    twin, (x, y) = copy.deepcopy(model), batch()
    value = prl_loss(model, x, y, eps=0, p=0.05)
    torch.testing.assert_close(value, cross_entropy(twin(x), y))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert [part.training for part in model.modules()] == [part.training for part in twin.modules()]


def test_dropout_acts_only_in_the_one_pass_with_gradients():
    model, calls = nn.Sequential(nn.Dropout(), network()), []
    model[0].register_forward_hook(
        lambda layer, _, out: calls.append((layer.training, torch.is_grad_enabled(), len(out)))
    )
    prl_loss(model, *batch(), eps=EPS, p=0.15)
    assert calls == [(False, False, 21 * 32), (True, True, 3 * 32)]


def test_modes_come_back_after_an_error():
    model = network()
    with pytest.raises(RuntimeError):
        prl_loss(model, torch.rand(4, 7), torch.zeros(4).long(), eps=EPS, p=0.1)
    assert model.training


@pytest.mark.parametrize("cvar", ["exact", "authors"])
def test_gradients_survive_autocast(cvar, device):
    model, (x, y) = network().float().to(device), batch(256)
    gradients = []
    for enabled in (False, True):
        torch.manual_seed(1)
        with torch.autocast(device, torch.bfloat16, enabled=enabled):
            value = prl_loss(model, x.float().to(device), y.to(device), eps=EPS, p=0.5, cvar=cvar)
        gradients.append(torch.cat([part.flatten() for part in torch.autograd.grad(value, list(model.parameters()))]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


def test_a_nan_among_the_draws_is_not_hidden():
    x = torch.full((4, 1), 0.5)
    assert prl_loss(nn.Identity(), x, x, eps=0.5, p=0.1, loss=lambda out, _: (out - 0.4).log()).isnan()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p": 0}, "p must be"),
        ({"p": 1.5}, r"\(0, 1\]"),
        ({"p": float("nan")}, "p must be"),
        ({"eps": -1}, "eps must be"),
        ({"eps": 8}, "8/255"),
        ({"samples": 0}, "samples"),
        ({"cvar": "exakt"}, "did you mean 'exact'"),
        ({"x": 255 * torch.ones(4, 5).double()}, "divide by 255"),
        ({"x": -torch.ones(4, 5).double()}, "normalise inside the model"),
        ({"x": torch.full((4, 5), torch.nan)}, "NaN"),
        ({"y": torch.zeros(3).long()}, "4 inputs and y 3 labels"),
        ({"y": torch.tensor([1, -1, 1, 1])}, r"values \[-1, 1\]"),
        ({"loss": cross_entropy}, "reduction='none'"),
    ],
)
def test_bad_input_is_named(change, message):
    x, y = batch(4)
    with pytest.raises(InputError, match=message):
        prl_loss(network(), **{"x": x, "y": y, "eps": EPS, "p": 0.1} | change)
