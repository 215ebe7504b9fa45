"""Training networks on the objective (38) of [G], and the figures of its Table 1. None of this imports the solver."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    message = 'training needs torch; in a clone of varsolve, run: pip install ".[train]"'
    raise ModuleNotFoundError(message, name="torch") from error

from varsolve.training.evaluation import Evaluation, evaluate
from varsolve.training.launch import train
from varsolve.training.losses import prl_loss
from varsolve.training.results import evaluate_run, load_model

__all__ = ["Evaluation", "evaluate", "evaluate_run", "load_model", "prl_loss", "train"]
