"""A run's folder. Every file is replaced whole, so a run that is killed leaves a state that it can continue from."""

import csv
import hashlib
import io
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock
import torch

from varsolve.errors import InputError
from varsolve.files import replacing
from varsolve.training.settings import Settings

FORMAT = 1
_DAMAGE = (AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError, pickle.PickleError)


@dataclass(frozen=True)
class Record:
    """What run.json says. `data` is `Data.facts`, and `software` holds the versions that started the run."""

    settings: Settings
    data: dict[str, Any]
    data_dir: str
    device: str
    precision: str
    processes: int
    software: dict[str, str]

    def identity(self) -> dict[str, Any]:
        """What makes this the same run as another. The data is known by its contents, wherever it lies."""
        return asdict(self.settings) | {"dataset": self.data, "precision": self.precision}


@dataclass(frozen=True)
class Run:
    """run.json comes first, checkpoint.pt and log.csv after each epoch, and model.pt last."""

    folder: Path

    @property
    def started(self) -> bool:
        return (self.folder / "run.json").exists()

    @property
    def finished(self) -> bool:
        return (self.folder / "model.pt").exists()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes out. The system lifts the lock when this one dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.folder / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"another process is training in {self.folder}") from None
        with lock:
            if not self.started and any(not path.name.startswith(".") for path in self.folder.iterdir()):
                raise InputError(f"{self.folder} holds other files; choose a new or an empty folder for --out")
            for leftover in self.folder.glob(".*.pt.*.partial"):
                leftover.unlink()
            yield

    def record(self) -> Record:
        if not self.started:
            raise InputError(f"{self.folder} is not a run of `varsolve net train`: it has no run.json")
        entries = self.read_json("run.json")
        with self.reading("run.json"):
            return Record(Settings(**entries.pop("settings")), **entries)

    def start(self, record: Record) -> None:
        self.write_json("run.json", asdict(record))

    def withdraw(self) -> None:
        """Free the folder of a run that failed in its first epoch, so that it can be tried with other settings."""
        if not (self.folder / "checkpoint.pt").exists():
            (self.folder / "run.json").unlink()

    def checkpoint(self) -> dict[str, Any] | None:
        """Return the state after the last whole epoch, if there was one."""
        with self.reading("checkpoint.pt") as path:
            return _current(torch.load(path, "cpu", weights_only=True), path) if path.exists() else None

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        with replacing(self.folder / "checkpoint.pt") as file:
            torch.save({"format": FORMAT} | _on_cpu(state), file)
        self._write_log(state["log"])

    def _write_log(self, log: list[dict[str, float]]) -> None:
        writer = csv.DictWriter(text := io.StringIO(), list(log[0]))
        writer.writeheader()
        writer.writerows(log)
        with replacing(self.folder / "log.csv") as file:
            file.write(text.getvalue().encode())

    def finish(self, weights: dict[str, torch.Tensor], log: list[dict[str, float]]) -> None:
        self._write_log(log)  # a kill may have come between the last checkpoint and its log
        with replacing(self.folder / "model.pt") as file:
            torch.save(_on_cpu(weights), file)

    def require_finished(self) -> None:
        if not self.finished:
            raise InputError(f"{self.folder} is not finished; run: varsolve net train --resume --out {self.folder}")

    def weights(self) -> dict[str, torch.Tensor]:
        self.require_finished()
        with self.reading("model.pt") as path:
            return torch.load(path, "cpu", weights_only=True)

    def write_json(self, name: str, entries: dict[str, Any]) -> None:
        with replacing(self.folder / name) as file:
            file.write(json.dumps({"format": FORMAT} | entries, indent=1).encode())

    def read_json(self, name: str) -> dict[str, Any]:
        with self.reading(name) as path:
            return _current(json.loads(path.read_bytes()), path)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Refuse a file of the run by name if it cannot be made sense of."""
        try:
            yield self.folder / name
        except InputError:
            raise
        except _DAMAGE:
            raise InputError(f"{self.folder / name} is damaged, or was not written by varsolve") from None


def digest(entries: dict[str, Any]) -> str:
    """Return a few characters for a file's name, which tell these entries from others."""
    return hashlib.sha256(repr(entries).encode()).hexdigest()[:8]


def _on_cpu(state: Any) -> Any:
    """A file with tensors on a GPU would not load plainly on a machine without one."""
    if isinstance(state, dict):
        return {name: _on_cpu(value) for name, value in state.items()}
    return state.cpu() if torch.is_tensor(state) else state


def _current(entries: dict[str, Any], path: Path) -> dict[str, Any]:
    if (found := entries.pop("format")) != FORMAT:
        raise InputError(f"{path} has format {found!r}, and this varsolve reads format {FORMAT}; upgrade varsolve")
    return entries
