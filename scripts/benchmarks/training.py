"""One training step against Algorithm 1 taken literally, on the same network and batch.

A step's cost does not depend on the pixels, so the images are random. The variants take turns in one process. This part
needs only torch and NumPy.
"""

import statistics
import time

import torch

from benchmarks.harness import OPTIONS, heading, row, sized, times
from varsolve.training.data import Split
from varsolve.training.machine import Machine, using
from varsolve.training.networks import build
from varsolve.training.settings import complete
from varsolve.training.step import Step, compilation

TASKS = {"cnn": ("mnist", (1, 28, 28)), "resnet18": ("cifar10", (3, 32, 32))}
BATCH = 64
ROUNDS = sized(5, 1)


class Variant:
    """One way to take a step, with the paper's optimizer and augmentation."""

    def __init__(
        self, machine: Machine, arch: str, p: float, cvar: str, precision: str, compile: str, plain: bool = False
    ) -> None:
        dataset, shape = TASKS[arch]
        settings = complete({"dataset": dataset, "recipe": "paper", "p": p, "cvar": cvar}, images=True)
        data = Split(torch.rand(16 * BATCH, *shape), torch.randint(10, (16 * BATCH,))).to(machine.device)
        model = build(arch, shape, 10).to(machine.device)
        if plain:
            model.to(memory_format=torch.contiguous_format)
        compile = compilation(compile, settings, machine)
        self.name = f"{cvar}, {precision}" + ", channels-last" * (not plain) + f", {compile}" * (compile != "off")
        self.step = Step(model, data, settings, machine, precision, compile)
        self.batches = torch.randperm(16 * BATCH, device=machine.device).view(-1, BATCH)
        self.warm_up = self.seconds(5 if machine.device.type == "cuda" else 2)
        self.count = max(1, round(0.5 / self.seconds(1)))
        self.times: list[float] = []

    def seconds(self, count: int) -> float:
        started = time.perf_counter()
        for k in range(count):
            self.step(self.batches[k % len(self.batches)], 1e-3)
        assert self.step.total.isfinite()  # this also waits for the device
        return time.perf_counter() - started


def compare(machine: Machine, arch: str, p: float, compiles: list[str]) -> None:
    precisions = sorted({"fp32", machine.precision("auto")}, reverse=True)
    variants = [
        Variant(machine, arch, p, "algorithm1", "fp32", "off", plain=True),
        *(Variant(machine, arch, p, "algorithm1", precision, "off") for precision in precisions),
        *(Variant(machine, arch, p, "exact", precision, "off") for precision in precisions),
        *(Variant(machine, arch, p, "exact", precisions[-1], compile) for compile in compiles),
    ]
    for _ in range(ROUNDS):  # in turns, so that a slow moment of the machine meets all alike
        for variant in variants:
            variant.times.append(variant.seconds(variant.count) / variant.count)
    baseline = statistics.median(variants[0].times)
    for variant in variants:
        seconds = statistics.median(variant.times)
        row(arch, f"{p:g}", variant.name, f"{1e3 * seconds:.4g}", times(baseline / seconds), f"{variant.warm_up:.1f}")


def training() -> None:
    """The paper's MNIST network, and on a GPU also ResNet-18 and the compiled step."""
    with using(OPTIONS.device) as machine:
        on_gpu = machine.device.type == "cuda"
        print(f"\n{machine.name}, torch {torch.__version__}, batch {BATCH}, median of {ROUNDS} rounds")
        heading("network", "p", "step", "ms", "faster", "warm-up, s")
        for arch in list(TASKS)[: 1 + on_gpu]:
            for p in OPTIONS.p:
                compare(machine, arch, p, ["auto"] * on_gpu)
