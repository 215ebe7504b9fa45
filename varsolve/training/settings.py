"""Everything that decides a run's result, and the two recipes that fill in what the user leaves open."""

from dataclasses import dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any

from varsolve import checks
from varsolve.errors import InputError
from varsolve.training.losses import Prl
from varsolve.training.perturbations import Cube
from varsolve.training.standard import STANDARD

ALGORITHMS = ("m-prl", "prl", "erm", "pgd")
OPTIMIZERS = ("adamw", "adadelta", "sgd", "nesterov")
SCHEDULES = ("triangle", "constant", "steps")

# The attack is `attack_steps` steps of `attack_step`·ε. On MNIST that is 10 × 0.1, and on CIFAR-10 20 × 0.003.
_MNIST_ATTACK = {"attack_steps": 10, "attack_step": 1 / 3}
_DATASETS: dict[str, dict[str, Any]] = {
    "mnist": {"eps": 0.3, "arch": "cnn", **_MNIST_ATTACK},
    "fashion-mnist": {"eps": 0.1, "arch": "cnn", **_MNIST_ATTACK},
    "cifar10": {"eps": 8 / 255, "arch": "resnet18", "attack_step": 0.003 * 255 / 8, "shift": 4, "flip": True},
}
_PAPER: dict[str, Any] = {"cvar": "authors", "batch_size": 64, "keep": "best"}
_PAPER_MNIST = _PAPER | {"epochs": 150, "optimizer": "adadelta", "lr": 1.0, "weight_decay": 0, "schedule": "constant"}
_PAPER_CIFAR = _PAPER | {"epochs": 115, "optimizer": "sgd", "lr": 0.01, "weight_decay": 3.5e-3, "schedule": "steps"}
_FAST_RESNET: dict[str, Any] = {
    "epochs": 24,
    "batch_size": 128,
    "optimizer": "nesterov",
    "lr": 0.1,
    "weight_decay": 1e-3,
}
_FAST_AUGMENTATION: dict[str, dict[str, Any]] = {"mnist": {"shift": 1, "warp": 0.12}, "fashion-mnist": {"flip": True}}


@dataclass(frozen=True)
class Settings:
    """The defaults here are those of the fast recipe, for any network but ResNet-18. See docs/training.md."""

    dataset: str
    eps: float
    arch: str
    classes: list[str] | None = None
    limit: int | None = None
    clamp: bool = True
    algorithm: str = "m-prl"
    p: float = 0.1
    samples: int = 20
    cvar: str = "exact"
    attack_steps: int = 20
    attack_step: float = 0.125
    recipe: str = "fast"
    epochs: int = 10
    batch_size: int = 64
    optimizer: str = "adamw"
    lr: float = 2e-3
    weight_decay: float = 0.05
    schedule: str = "triangle"
    keep: str = "last"
    shift: int = 0
    flip: bool = False
    warp: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        choices = {"algorithm": ALGORITHMS, "optimizer": OPTIMIZERS, "schedule": SCHEDULES, "keep": ("last", "best")}
        for name, options in choices.items():
            checks.one_of(getattr(self, name), options, name)
        # Numbers become plain floats and ints, so that equal settings are stored alike.
        for name in ("eps", "p", "lr", "attack_step", "weight_decay", "warp"):
            value = checks.number(getattr(self, name), name, zero=name in ("eps", "weight_decay", "warp"))
            object.__setattr__(self, name, value)
        least = {"epochs": 1, "batch_size": 2, "samples": 1, "attack_steps": 1, "shift": 0, "seed": 0}
        for name, low in (least if self.limit is None else least | {"limit": 2}).items():
            if not isinstance(whole := getattr(self, name), Integral) or int(whole) < low:
                raise InputError(f"{name} must be a whole number from {low}, not {checks.shown(whole)}")
            object.__setattr__(self, name, int(whole))
        self.prl(Cube(self.eps, self.clamp))

    @property
    def uses_cvar(self) -> bool:
        return self.algorithm in ("m-prl", "prl")

    @property
    def label(self) -> str:
        """The algorithm with its level."""
        return f"{self.algorithm} p={self.p:g}" if self.uses_cvar else self.algorithm

    def prl(self, cube: Cube) -> Prl:
        return Prl(cube, self.p, self.samples, self.algorithm == "m-prl", self.cvar)

    def rate(self, progress: float) -> float:
        """Return the learning rate once this share of the steps is done."""
        if self.schedule == "triangle":
            return self.lr * min(progress / 0.2, (1 - progress) / 0.8)
        drops = sum(progress > epoch / 115 for epoch in (55, 75, 90)) if self.schedule == "steps" else 0
        return self.lr / 10**drops


def stated(given: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that the user gave, as a run stores them."""
    known = [field.name for field in fields(Settings)]
    given = {checks.one_of(name, known, "setting"): value for name, value in given.items() if value is not None}
    if "dataset" in given:
        path = Path(given["dataset"])
        if path.suffix.lower() == ".npz":
            given["dataset"] = str(path.resolve())
        else:
            given["dataset"] = checks.one_of(str(path), [*STANDARD, "FILE.npz"], "dataset")
    if "classes" in given:
        names = given["classes"].split(",") if isinstance(given["classes"], str) else given["classes"]
        given["classes"] = [str(name).strip() for name in names]
    return given


def complete(given: dict[str, Any], images: bool) -> Settings:
    """Fill in the stated settings from the data set and the recipe."""
    dataset = given["dataset"]
    base: dict[str, Any] = _DATASETS.get(dataset, {"arch": "cnn" if images else "mlp"})
    if "eps" not in base | given:
        raise InputError("your own data needs --eps, in its units; pixels are in [0, 1]")
    if checks.one_of(given.get("recipe", "fast"), ["fast", "paper"], "recipe") == "paper":
        recipe = _PAPER_CIFAR if dataset == "cifar10" else _PAPER_MNIST
    else:
        recipe = _FAST_AUGMENTATION.get(dataset, {})
        recipe = recipe | _FAST_RESNET if (base | given)["arch"] == "resnet18" else recipe
    settings = Settings(**{**base, **recipe, **given})
    if not settings.uses_cvar and (unused := [name for name in ("p", "samples", "cvar") if name in given]):
        raise InputError(f"--{unused[0]} has no effect with algorithm {settings.algorithm!r}")
    if not images and (settings.shift or settings.flip or settings.warp):
        raise InputError("shift, flip and warp apply only to images")
    return settings
