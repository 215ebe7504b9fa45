"""The fast paths give what the plain one gives. Tests marked `gpu` run only where there is one."""

import pytest
import torch

from varsolve.training import evaluate_run, train
from varsolve.training.data import Split
from varsolve.training.machine import using
from varsolve.training.networks import build
from varsolve.training.run import Run
from varsolve.training.settings import complete
from varsolve.training.step import Step


def trained(digits, device, precision="fp32", compile="off", plain=False, **given):
    """Return the change in the weights over eight steps at falling rates."""
    settings = complete({"dataset": "mnist", "batch_size": 16, "optimizer": "sgd"} | given, images=True)
    with using(device) as machine:
        torch.manual_seed(0)
        model = build(settings.arch, (1, 28, 28), 10).to(machine.device)
        if plain:
            model.to(memory_format=torch.contiguous_format)
        for layer in model.modules():  # masks would differ between layouts and compilers
            if isinstance(layer, torch.nn.Dropout):
                layer.p = 0.0
        data = Split(torch.tensor(digits[0])[:, None] / 255, torch.tensor(digits[1])).to(machine.device)
        step = Step(model, data, settings, machine, precision, compile)
        before = torch.cat([weight.detach().flatten() for weight in model.parameters()])
        for k, rows in enumerate(torch.arange(128, device=machine.device).view(8, 16)):
            step(rows, 0.01 / (1 + k) ** 2)
        return torch.cat([weight.detach().flatten() for weight in model.parameters()]) - before


def distance(change, expected):
    return ((change - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(
    ("options", "tolerance"), [({}, 0.05), ({"precision": "bf16"}, 0.2), ({"compile": "full"}, 0.05)], ids=str
)
def test_channels_last_bfloat16_and_compiled_steps_match_the_plain_one(digits, device, options, tolerance):
    expected = trained(digits, device, plain=True, p=0.5, samples=4)
    assert distance(trained(digits, device, p=0.5, samples=4, **options), expected) < tolerance


@pytest.mark.gpu
@pytest.mark.parametrize(
    "given",
    [
        {"optimizer": "adamw", "arch": "mlp"},
        {"optimizer": "adadelta"},
        {"cvar": "authors", "p": 0.5},
        {"optimizer": "nesterov", "algorithm": "erm", "flip": True},
        {"algorithm": "pgd", "arch": "mlp"},
    ],
    ids=str,
)
def test_a_replayed_graph_takes_new_rows_draws_and_rates(digits, given):
    assert distance(trained(digits, "cuda", compile="graph", **given), trained(digits, "cuda", **given)) < 0.02


@pytest.mark.gpu
def test_the_compiled_and_captured_resnet_learns(data_dir):
    folder = train("mnist", data_dir=data_dir, arch="resnet18", epochs=12, batch_size=64, lr=0.03, device="cuda")
    assert evaluate_run(folder, draws=10, plot=False)["aug"] > 90


@pytest.mark.gpu
def test_a_run_moves_between_gpu_and_cpu(data_dir, monkeypatch):
    save, stops = Run.save_checkpoint, ["cuda", "cpu"]

    def save_and_stop(run, state):
        save(run, state)
        if stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(Run, "save_checkpoint", save_and_stop)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            train("mnist", data_dir=data_dir, epochs=8, out="run", resume=True, device=stops[0])
        stops.pop(0)
    train(out="run", resume=True, device="cuda")
    on_gpu, on_cpu = (evaluate_run("run", device=device, draws=20, plot=False) for device in ("cuda", "cpu"))
    assert on_gpu["clean"] > 90
    assert [on_gpu[name] for name in ("clean", "aug")] == pytest.approx([on_cpu["clean"], on_cpu["aug"]], abs=1)
    assert not any(weight.is_cuda for weight in torch.load("run/checkpoint.pt", weights_only=True)["model"].values())
