"""Refusing a job before it allocates more than there is."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from varsolve.errors import LimitError

BYTES_PER_ARC = 130  # an arc of an explicit graph: the kernel, its normal form, the network and the flow
BYTES_PER_CELL = 300
MAX_LENGTH = 1e100  # the cubes of lengths, and of their inverses, must fit into float64
MAX_STORED_ARCS = 2**30 - 1  # OR-tools numbers arcs and their reverses with 32-bit integers
MAX_MESH_ARCS = 10**12  # a sweep over this many takes about a minute, and a solve takes about a hundred sweeps


def _machine_memory() -> float:
    memory = 16.0 * 2**30  # Windows has no sysconf
    with suppress(AttributeError):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # a container's limit, if there is one
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


@dataclass(frozen=True)
class Limits:
    """The bytes that one solve may use."""

    memory: float = 0.8 * _machine_memory()

    def fits(self, *, arcs: float = 0, cells: float = 0) -> bool:
        """Whether this many stored arcs and mesh cells fit."""
        return arcs <= MAX_STORED_ARCS and arcs * BYTES_PER_ARC + cells * BYTES_PER_CELL <= self.memory

    def require(self, remedy: str, *, arcs: float = 0, cells: float = 0) -> None:
        """Refuse, naming the remedy, unless this many stored arcs and mesh cells fit."""
        if not self.fits(arcs=arcs, cells=cells):
            need = arcs * BYTES_PER_ARC + cells * BYTES_PER_CELL
            limit = min(self.memory, MAX_STORED_ARCS * BYTES_PER_ARC)
            raise LimitError(f"this needs about {need / 1e9:.3g} GB, past the limit of {limit / 1e9:.3g} GB; {remedy}")
