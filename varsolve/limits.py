"""Refusing a job before it allocates more than there is. `docs/limits.md` lists every limit."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from varsolve.errors import LimitError

BYTES_PER_ARC = 130  # an arc of an explicit graph: the kernel, its normal form, the network and the flow
BYTES_PER_CELL = 750  # at the peak, when the attack is completed for the picture
BYTES_PER_SOLVED_CELL = 450  # while an engine runs
MAX_LENGTH = 1e100  # the cubes of lengths, and of their inverses, must fit into float64
MAX_STORED_ARCS = 2**30 - 1  # OR-tools numbers arcs and their reverses with 32-bit integers
MAX_MESH_ARCS = 10**12  # a sweep over this many takes about a minute, and a solve takes about a hundred sweeps
_LIBRARIES = 300e6  # the bytes of Python itself, with numba and matplotlib
_LEAST_ROOM = 50e6  # under a limit that the libraries alone would pass, arrays still get half of it, up to this

Remedy = str | Callable[[float], str]  # a function is told the share of the job that would fit


def machine_memory(root: Path = Path("/")) -> float:
    """Return the bytes of the machine, or the tightest limit on this process's control groups if that is less."""
    sizes = [16.0 * 2**30]  # Windows has no sysconf
    with suppress(AttributeError):
        sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _cgroup_files(root):
        with suppress(OSError, ValueError):  # absent, or "max"
            sizes.append(int(file.read_text()))
    return min(sizes)


def _cgroup_files(root: Path) -> Iterator[Path]:
    """Yield the files that may limit the memory of our control groups or their ancestors, in versions 1 and 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                group, file = PurePosixPath(name.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
                yield from (root / "sys/fs/cgroup" / controllers / path / file for path in (group, *group.parents))


def rounded_down(value: float) -> float:
    """Return the positive value cut to two digits, for a setting that a refusal suggests.

    >>> rounded_down(12876.0), rounded_down(0.0379)
    (12000.0, 0.037)
    """
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{math.floor(value / 10.0**exponent)}e{exponent}")


@dataclass(frozen=True)
class Limits:
    """The bytes that a process may use for one solve, of which some may be `held` already."""

    memory: float = 0.8 * machine_memory()
    held: float = 0

    @property
    def room(self) -> float:
        """The bytes that are left for arrays."""
        return max(self.memory - _LIBRARIES, min(self.memory / 2, _LEAST_ROOM)) - self.held

    def share(self, *, arcs: float = 0, cells: float = 0, size: float = 0) -> float:
        """Return how many times these stored arcs, mesh cells and `size` other bytes fit."""
        return min(self.room / max(_bytes(arcs, cells, size), 1), MAX_STORED_ARCS / max(arcs, 1))

    def fits(self, *, arcs: float = 0, cells: float = 0, size: float = 0) -> bool:
        """Whether these stored arcs, mesh cells and `size` other bytes fit."""
        return self.share(arcs=arcs, cells=cells, size=size) >= 1

    def require(self, remedy: Remedy, *, arcs: float = 0, cells: float = 0, size: float = 0) -> None:
        """Refuse, naming the remedy, unless these stored arcs, mesh cells and `size` other bytes fit."""
        if (share := self.share(arcs=arcs, cells=cells, size=size)) >= 1:
            return
        remedy = remedy if isinstance(remedy, str) else remedy(max(share, 1e-300))
        if (need := _bytes(arcs, cells, size)) <= self.room:
            raise LimitError(f"this needs {arcs:.1e} stored arcs, past the limit of {MAX_STORED_ARCS:.1e}; {remedy}")
        need += self.held
        need += need if need <= _LEAST_ROOM else _LIBRARIES
        raise LimitError(
            f"this needs about {need / 1e9:.3g} GB, past the limit of {self.memory / 1e9:.3g} GB; {remedy}"
        )


def _bytes(arcs: float, cells: float, size: float) -> float:
    return arcs * BYTES_PER_ARC + cells * BYTES_PER_CELL + size
