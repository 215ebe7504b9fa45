"""The epochs."""

import copy
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from varsolve.errors import InputError
from varsolve.training.data import Split
from varsolve.training.evaluation import accuracy
from varsolve.training.run import Run
from varsolve.training.step import Step

_log = logging.getLogger(__name__)
_GPU_STEPS_PER_CHECK = 100  # reading the loss waits for the GPU


def reseed(seed: int, epoch: int) -> None:
    """Give each epoch random numbers of its own, so that a resumed run draws those that a whole one would."""
    torch.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))


def fit(model: nn.Module, step: Step, validation: Split, run: Run, say: Callable[[str], None]) -> None:
    """Train from the run's checkpoint, if it has one, to its last epoch."""
    settings, machine = step.settings, step.machine
    log: list[dict[str, float]] = []
    best: dict[str, Any] | None = None
    if state := machine.from_first(run.checkpoint):
        log, best = state["log"], state["best"]
        model.load_state_dict(state["model"])
        step.optimizer.load_state_dict(step.optimizer.state_dict() | {"state": state["optimizer"]})
        say(f"resuming after epoch {len(log)}")

    for epoch in range(len(log) + 1, settings.epochs + 1):
        started = time.perf_counter()
        reseed(settings.seed, epoch)
        loss = _epoch(step, epoch)
        if machine.rank == 0:
            with machine.autocast(step.precision):
                clean = accuracy(model, *validation)
            if settings.keep == "best" and all(clean >= row["validation"] for row in log):
                best = copy.deepcopy(model.state_dict())
            seconds = round(time.perf_counter() - started, 3)
            log.append({"epoch": epoch, "loss": loss, "validation": clean, "seconds": seconds})
            optimizer = step.optimizer.state_dict()["state"]
            run.save_checkpoint({"log": log, "best": best, "model": model.state_dict(), "optimizer": optimizer})
            say(f"epoch {epoch}/{settings.epochs}: loss {loss:.4f}, validation {clean:.2f}%, {seconds:.1f} s")
    if machine.rank == 0:
        run.finish(best or model.state_dict(), log)


def _epoch(step: Step, epoch: int) -> float:
    """Pass over the shuffled rows in whole batches, and return the mean loss."""
    settings, machine = step.settings, step.machine
    steps = len(step.data.y) // settings.batch_size
    batches = torch.randperm(len(step.data.y))[: steps * settings.batch_size].view(steps, -1).to(machine.device)
    step.total.zero_()
    for done, rows in enumerate(batches, 1):
        step(rows, settings.rate((epoch - 1 + (done - 0.5) / steps) / settings.epochs))
        if machine.device.type == "cpu" or done % _GPU_STEPS_PER_CHECK == 0 or done == steps:
            loss = machine.mean(step.total) / done
            if not math.isfinite(loss):
                raise InputError(
                    f"the loss is {'NaN' if math.isnan(loss) else 'infinite'} by step {done} of epoch {epoch}; "
                    f"try an --lr below {settings.lr:g}, or --precision fp32, or check the model"
                )
            _log.info("epoch %d/%d, step %d/%d, loss %.4f", epoch, settings.epochs, done, steps, loss)
    return loss
