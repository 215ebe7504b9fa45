"""The front door: settle a run's settings, open its folder, and train."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

import varsolve
from varsolve.errors import InputError
from varsolve.text import printable
from varsolve.training.data import Data, load_data
from varsolve.training.loop import fit, reseed
from varsolve.training.machine import Machine, using
from varsolve.training.networks import build, is_image
from varsolve.training.perturbations import Cube
from varsolve.training.run import Record, Run, digest
from varsolve.training.settings import Settings, complete, stated
from varsolve.training.step import Step, compilation


def train(
    dataset: str | PathLike[str] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    data_dir: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    compile: str = "auto",
    verbose: bool = True,
    **given: Any,
) -> Path:
    """Train a network as `varsolve net train` does, and return the run's folder.

    The keywords are that command's flags, and any other field of `varsolve.training.settings.Settings`. With `resume`,
    a run continues under its stored settings, and one that has not started starts.
    """
    given = stated(given | {"dataset": dataset})
    with using(device, together=True) as machine, ExitStack() as claims:

        def say(line: str) -> None:
            if verbose and machine.rank == 0:
                print(printable(line), file=sys.stderr, flush=True)

        if stored := machine.from_first(lambda: _stored(out) if resume else None):
            data_dir = data_dir or stored.data_dir
            precision = stored.precision if precision == "auto" else precision
        data_dir = Path(data_dir or "data").resolve()
        settings, data = _prepare(given, stored, data_dir, machine)
        precision, compile = machine.precision(precision), compilation(compile, settings, machine)
        reseed(settings.seed, 0)
        model = build(settings.arch, data.train.x.shape[1:], len(data.classes)).to(machine.device).train()

        software = {"varsolve": varsolve.__version__, "torch": str(torch.__version__)}
        record = Record(settings, data.facts(), str(data_dir), machine.name, precision, machine.ranks, software)
        run = Run(Path(out) if out else _default_folder(record))
        if machine.from_first(lambda: _open(run, record, resume, claims)):
            say(f"{run.folder} is finished already")
            return run.folder

        processes = f" in {machine.ranks} processes" * (machine.ranks > 1)
        say(f"{settings.label}, eps={settings.eps:.4g}, {settings.arch}, {len(data.train.y):,} rows, to {run.folder}")
        say(f"device {machine.name}{processes}, precision {precision}, compile {compile}")
        step = Step(model, data.train.to(machine.device), settings, machine, precision, compile)
        try:
            fit(model, step, data.validation.to(machine.device), run, say)
        except (InputError, torch.OutOfMemoryError):
            if machine.rank == 0:
                run.withdraw()
            raise
    return run.folder


def _stored(out: str | PathLike[str] | None) -> Record | None:
    return run.record() if out and (run := Run(Path(out))).started else None


def _prepare(given: dict[str, Any], stored: Record | None, folder: Path, machine: Machine) -> tuple[Settings, Data]:
    """Return the settings and their data. Bad settings are refused before anything is downloaded."""
    if not stored and "dataset" not in given:
        raise InputError("give --dataset, or --resume with the --out of a run that has started")
    settings = replace(stored.settings, **given) if stored else complete(given, images=True)
    data = load_data(settings.dataset, folder, settings.classes, settings.limit, settings.clamp)
    for split in data.splits:
        Cube(settings.eps, settings.clamp).check(split.x)
    if not stored:
        settings = complete(given, is_image(data.train.x.shape[1:]))
    settings = replace(settings, batch_size=min(settings.batch_size, len(data.train.y)))
    if settings.batch_size % machine.ranks:
        raise InputError(f"{machine.ranks} processes cannot share a batch of {settings.batch_size}; set --batch-size")
    return settings, data


def _default_folder(record: Record) -> Path:
    """Return a folder named after the main settings. A digest of the data and of all settings tells runs apart."""
    settings = record.settings
    name = f"{Path(settings.dataset).stem}-{settings.label.replace(' p=', '-p')}-seed{settings.seed}"
    return Path("results") / f"{name}-{digest(record.identity())}"


def _open(run: Run, record: Record, resume: bool, claims: ExitStack) -> bool:
    """Claim the folder for this run, and return whether it is finished."""
    claims.enter_context(run.claimed())
    if not run.started:
        run.start(record)
    elif not resume:
        raise InputError(f"{run.folder} holds a run already; continue it with --resume, or choose another --out")
    else:
        before, now = run.record().identity(), record.identity()
        for name in before:
            if before[name] != now[name]:
                raise InputError(f"{run.folder} was started with {name} {before[name]}, not {now[name]}")
    return run.finished
