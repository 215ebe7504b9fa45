"""The two ways in which input is refused."""


class InputError(ValueError):
    """The input is not a valid problem or setting. The command exits with status 2."""


class LimitError(RuntimeError):
    """The input is valid, but past a stated limit. The command exits with status 3."""
