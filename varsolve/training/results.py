"""Using a finished run."""

import inspect
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from varsolve import checks
from varsolve.errors import InputError
from varsolve.training.data import load_data
from varsolve.training.evaluation import evaluate, pathological
from varsolve.training.machine import using
from varsolve.training.networks import build, imported
from varsolve.training.passes import own_random_numbers
from varsolve.training.run import Run, digest


def load_model(folder: str | PathLike[str]) -> nn.Module:
    """Return a finished run's network, on the CPU and in evaluation mode. A user's factory is imported again."""
    run = Run(Path(folder))
    record, weights = run.record(), run.weights()
    with own_random_numbers(torch.device("cpu")):
        model = build(record.settings.arch, record.data["shape"], len(record.data["classes"]))
    try:
        model.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"the weights in {folder} do not fit {record.settings.arch}: {error}") from None
    return model.eval()


def evaluate_run(
    folder: str | PathLike[str],
    *,
    split: str = "test",
    eps: float | None = None,
    attack: str | None = None,
    draws: int = 100,
    limit: int | None = None,
    precision: str = "fp32",
    device: str = "auto",
    data_dir: str | PathLike[str] | None = None,
    plot: bool = True,
) -> dict[str, Any]:
    """Evaluate a run as `varsolve net evaluate` does, save the figures and histograms in its folder, and return them.

    Other than the standard options get files of their own, so that evaluation.json always compares with Table 1.
    """
    run = Run(Path(folder))
    model, record = load_model(folder), run.record()
    settings = record.settings
    checks.one_of(split, ["test", "validation"], "split")
    limit = None if limit is None else checks.count(limit, "limit")
    if search := imported(attack) if attack else None:
        try:
            inspect.signature(search).bind("model", "x", "y", "eps")
        except TypeError:
            raise InputError(f"{attack} must take the four arguments model, x, y and eps") from None
    with using(device) as machine:
        precision = machine.precision(precision)
        data_dir = Path(data_dir or record.data_dir)
        data = load_data(settings.dataset, data_dir, settings.classes, settings.limit, settings.clamp)
        if data.facts() != record.data:
            raise InputError(f"{settings.dataset} no longer holds the data that {folder} was trained on")
        radius = settings.eps if eps is None else eps
        common: dict[str, Any] = {"eps": radius, "draws": draws, "clamp": settings.clamp, "seed": 0}
        steps: dict[str, Any] = {"attack_steps": settings.attack_steps, "attack_step": settings.attack_step}
        model.to(machine.device)
        with machine.autocast(precision):
            x, y = getattr(data, split).first(limit).to(machine.device)
            result = asdict(evaluate(model, x, y, attack=search, **steps, **common))
            on_train = pathological(model, *data.train.first(limit), **common)

    options = {"split": split, "eps": eps, "attack": attack, "draws": draws, "limit": limit, "precision": precision}
    standard = options.items() <= (evaluate_run.__kwdefaults__ or {}).items()
    tag = "" if standard else f"-{digest(options)}"
    files = [run.folder / f"evaluation{tag}.json", *[run.folder / f"pathological{tag}.png"] * plot]
    result = options | result | {"pathological": {"train": on_train, split: result["pathological"]}}
    result |= {"attack": attack or f"PGD-{settings.attack_steps}", "device": machine.name}
    run.write_json(files[0].name, result)
    if plot:
        from varsolve.training.histograms import save_histograms

        save_histograms({f"{Path(settings.dataset).stem}, {settings.label}": result["pathological"]}, files[1])
    return result | {"files": list(map(str, files))}
