"""The two ways in which input is refused."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """The input is not a valid problem or setting. The command exits with status 2."""


class LimitError(RuntimeError):
    """The input is valid, but past a stated limit. The command exits with status 3."""


@contextmanager
def concerning(name: str) -> Iterator[None]:
    """Put the name of a file before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
