"""Where a run computes: the device, the precision, and the other processes under torchrun."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from varsolve import checks
from varsolve.errors import InputError, LimitError
from varsolve.training.passes import own_random_numbers

T = TypeVar("T")


@dataclass(frozen=True)
class Machine:
    """This process's device, and its place among `ranks` processes."""

    device: torch.device
    rank: int = 0
    ranks: int = 1

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return f"cuda ({torch.cuda.get_device_name(self.device)})"
        return f"cpu ({torch.get_num_threads()} threads)"

    def precision(self, wanted: str) -> str:
        """Resolve "auto" to "bf16" where the hardware computes in it, and to "fp32" elsewhere."""
        if checks.one_of(wanted, ["auto", "fp32", "bf16"], "precision") != "auto":
            return wanted
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()  # every processor with AMX has this too
        return "bf16" if native else "fp32"

    def autocast(self, precision: str) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bf16")

    def mean(self, value: Tensor) -> float:
        """Average a number over the processes."""
        if self.ranks > 1:
            distributed.all_reduce(value := value.clone())
        return value.item() / self.ranks

    def from_first(self, work: Callable[[], T]) -> T:
        """Do the work in the first process alone, and hand its result or its refusal to all."""
        if self.ranks == 1:
            return work()
        outcome: list[Any] = [None]
        try:
            outcome = [work() if self.rank == 0 else None]
        except (InputError, OSError) as error:
            outcome = [error]
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]


@contextmanager
def using(device: str, *, together: bool = False) -> Iterator[Machine]:
    """Choose the device, and leave torch's state as it was. `together` joins the processes of torchrun."""
    ranks = int(os.environ.get("WORLD_SIZE", 1)) if together else 1
    if checks.one_of(device, ["auto", "cpu", "cuda"], "device") == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = torch.device(device)
    if device == "cuda":
        index, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
        if not torch.cuda.is_available():
            raise InputError(f"--device cuda needs a GPU, and torch {torch.__version__} sees none; use --device cpu")
        if index >= count:
            raise InputError(f"this machine has {count} GPU(s), so torchrun must start no more processes than that")
        chosen = torch.device(device, index)
    with ExitStack() as undo:
        undo.enter_context(own_random_numbers(chosen))
        if device == "cuda":
            undo.enter_context(torch.cuda.device(chosen))
            undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
            torch.backends.cudnn.benchmark = True
        if ranks > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if device == "cuda" else "gloo")
            undo.callback(distributed.destroy_process_group)
        try:
            yield Machine(chosen, distributed.get_rank() if ranks > 1 else 0, ranks)
        except torch.OutOfMemoryError:
            raise LimitError("the GPU is out of memory; lower --batch-size, --samples or --limit") from None
