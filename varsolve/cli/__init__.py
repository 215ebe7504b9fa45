"""The command line: parse, call the library, print."""

import argparse
import atexit
import gc
import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from varsolve.errors import InputError, LimitError
from varsolve.text import printable

# Each registers its commands, and imports the library only to run one.
_MODULES = ("solve", "sweep", "score", "predict", "figures", "net")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


class _Progress(logging.Handler):
    """Shows the library's latest message on stderr after two seconds, and then ever more rarely."""

    def __init__(self) -> None:
        super().__init__()
        self.message, self.finished = "setting up", threading.Event()

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()

    def show(self) -> None:
        started = time.monotonic()
        while not self.finished.wait(min(max((time.monotonic() - started) / 4, 2), 30)):
            print(f"[{time.monotonic() - started:4.0f} s] {self.message}", file=sys.stderr, flush=True)


@contextmanager
def _reporting() -> Iterator[None]:
    """Send progress and warnings to stderr."""
    log, progress = logging.getLogger("varsolve"), _Progress()
    log.setLevel(logging.INFO)
    log.addHandler(progress)
    if os.environ.get("RANK", "0") == "0":  # under torchrun, the first process speaks for all
        threading.Thread(target=progress.show, daemon=True).start()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"varsolve: warning: {message}", file=sys.stderr)
            yield
    finally:
        progress.finished.set()
        log.removeHandler(progress)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="varsolve", description="What is the best that any robust classifier can do?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _MODULES:
        import_module(f"{__name__}.{name}").register(commands)
    return parser


def _fail(message: object, status: int) -> int:
    print(f"varsolve: {printable(message)}", file=sys.stderr)
    return status


def _spare_the_collector() -> None:
    """Seek cycles of garbage seldom, and not at exit. While libraries load, that takes a quarter of a short job."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 0 with a result, 2 for bad input, 3 past a limit."""
    if argv is None:  # the process is ours
        _spare_the_collector()
    try:
        args = _parser().parse_args(argv)
        with _reporting():
            args.run(args)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush again at exit
        return 141
    except (InputError, OSError) as error:
        return _fail(error, 2)
    except LimitError as error:
        return _fail(error, 3)
    except MemoryError:
        return _fail("out of memory; use a coarser mesh or a smaller eps", 3)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0
