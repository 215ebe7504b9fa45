"""Reading a two-class torch module's output as one logit for each point."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from varsolve.errors import InputError
from varsolve.training.passes import last_operation

# From the last operation of a module to the inverse that makes a logit of its output.
TO_LOGITS: dict[str, Callable[[Tensor], Tensor]] = {
    "Sigmoid": lambda y: torch.logit(y, torch.finfo(y.dtype).eps),
    "LogSigmoid": lambda y: torch.logit(y.exp(), torch.finfo(y.dtype).eps),
    "Softmax": lambda y: torch.logit(y[:, -1] if y.ndim == 2 else y, torch.finfo(y.dtype).eps),
}


@contextmanager
def refusing(failure: str, kind: type[Exception] = Exception) -> Iterator[None]:
    """Refuse a user's module with this `failure` and the first line of the error that it raises."""
    try:
        yield
    except kind as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{failure}: {cause}") from error


def output(module: nn.Module, x: Tensor, what: str) -> Tensor:
    """Return the module's one or two columns. `what` names it in a refusal."""
    shape = tuple(x.shape)
    with refusing(f"{what} cannot take points of shape {shape}"):
        y = module(x)
    if isinstance(y, Tensor) and len(x) == 1 and y.ndim < 2:  # `squeeze` also drops a batch of one
        y = y.reshape(1, -1)
    if not isinstance(y, Tensor) or y.shape not in ((len(x),), (len(x), 1), (len(x), 2)):
        given = tuple(y.shape) if isinstance(y, Tensor) else type(y).__name__
        raise InputError(f"{what} must map points of shape {shape} to 1 or 2 logits each, not to {given}")
    return y


def ending(forward: Callable[[], Tensor]) -> str | None:
    """Return the last operation of a pass, or None if its output has no gradient."""
    with torch.inference_mode(False), torch.enable_grad(), torch.jit.optimized_execution(False):  # which would fuse it
        return last_operation(forward())


def logit(y: Tensor, ending: str) -> Tensor:
    """Return the logit of class 1 against class 0, from the output of a module with this `ending`."""
    y = TO_LOGITS.get(ending, lambda y: y)(y).reshape(len(y), -1)
    return y[:, 1] - y[:, 0] if y.shape[1] == 2 else y[:, 0]
