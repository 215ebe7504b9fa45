"""One update of the weights, compiled and captured where that pays."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from varsolve import checks
from varsolve.errors import InputError
from varsolve.training.augmentation import augment
from varsolve.training.data import Split
from varsolve.training.machine import Machine
from varsolve.training.networks import NETWORKS
from varsolve.training.passes import cross_entropy
from varsolve.training.perturbations import Cube, pgd
from varsolve.training.settings import Settings

_WARM_UP = 3  # ordinary steps before a capture, in which cuDNN picks its kernels and the optimizer makes its state


def compilation(wanted: str, settings: Settings, machine: Machine) -> str:
    """Resolve "auto" to "off", "graph" (a CUDA graph of the whole step) or "full" (torch.compile within it)."""
    on_gpu = machine.device.type == "cuda"
    if checks.one_of(wanted, ["auto", "off", "graph", "full"], "compile") == "auto":
        if not on_gpu or settings.arch not in NETWORKS:  # a user's Python code would not run again in a replay
            return "off"
        return "full" if settings.arch == "resnet18" else "graph" if machine.ranks == 1 else "off"
    if wanted == "graph" and not (on_gpu and machine.ranks == 1):
        raise InputError("--compile graph needs a GPU and a single process; use 'full' or 'off'")
    return wanted


class _BatchLoss(nn.Module):
    """All passes of a step as one call, so that DistributedDataParallel sees one forward pass for each backward one."""

    def __init__(self, model: Any, settings: Settings, cube: Cube) -> None:
        super().__init__()
        self.model, self.settings, self.cube, self.prl = model, settings, cube, settings.prl(cube)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        settings = self.settings
        if settings.uses_cvar:
            return self.prl(self.model, x, y)
        if settings.algorithm == "pgd":
            x = pgd(self.model, x, y, self.cube, settings.attack_steps, settings.attack_step, stop=False)
        return cross_entropy(self.model(x), y).mean()


def _optimizer(model: nn.Module, settings: Settings, device: torch.device) -> torch.optim.Optimizer:
    """The rate is a tensor, so that a captured step sees it change."""
    on_gpu = device.type == "cuda"
    kinds: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "adamw": partial(torch.optim.AdamW, fused=True, capturable=on_gpu),
        "adadelta": partial(torch.optim.Adadelta, capturable=on_gpu),
        "sgd": partial(torch.optim.SGD, momentum=0.9, fused=True),
        "nesterov": partial(torch.optim.SGD, momentum=0.9, nesterov=True, fused=True),
    }
    rate = torch.tensor(float(settings.lr), device=device)
    return kinds[settings.optimizer](model.parameters(), lr=rate, weight_decay=settings.weight_decay)


class Step:
    """Called with the rows of a batch and a learning rate, it updates the model and adds the loss to `total`.

    The model and the data are on the device already, and a call does not wait for it.
    """

    def __init__(
        self, model: nn.Module, data: Split, settings: Settings, machine: Machine, precision: str, compile: str
    ) -> None:
        self.optimizer = _optimizer(model, settings, machine.device)
        self.total = torch.zeros((), device=machine.device)
        self.data, self.settings, self.machine, self.precision = data, settings, machine, precision
        cube = Cube(settings.eps, settings.clamp, rank=machine.rank, ranks=machine.ranks)
        network = torch.compile(model, dynamic=False) if compile == "full" else model
        self._loss: nn.Module = _BatchLoss(network, settings, cube)
        if machine.ranks > 1:
            self._loss = nn.parallel.DistributedDataParallel(
                self._loss, find_unused_parameters=settings.arch not in NETWORKS
            )
        self._rows = torch.zeros(settings.batch_size, dtype=torch.long, device=machine.device)
        captured = compile != "off" and machine.device.type == "cuda" and machine.ranks == 1
        self._run = _Captured(self._update) if captured else self._update

    def __call__(self, rows: Tensor, rate: float) -> None:
        self._rows.copy_(rows)
        self.optimizer.param_groups[0]["lr"].fill_(rate)
        self._run()

    def _update(self) -> None:
        settings, machine = self.settings, self.machine
        x = augment(self.data.x[self._rows], shift=settings.shift, flip=settings.flip, warp=settings.warp)
        x, y = (whole.chunk(machine.ranks)[machine.rank] for whole in (x, self.data.y[self._rows]))
        self.optimizer.zero_grad()
        with machine.autocast(self.precision):
            loss = self._loss(x, y)
        loss.backward()
        self.optimizer.step()
        self.total += loss.detach()


class _Captured:
    """Runs a function without arguments a few times, and from then on replays it as a CUDA graph."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.function, self.calls = function, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self.calls += 1
        if self.calls <= _WARM_UP:  # on the stream that will be captured
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.function()
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.calls == _WARM_UP + 1:
            gc.collect()  # or an earlier run's graph might be destroyed during the capture, which spoils it
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.function()
        self.graph.replay()
