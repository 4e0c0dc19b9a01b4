"""The arguments that only a fit needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from typing import Any

from ..images.folders import SUBFOLDERS
from ..networks.heads import TASKS
from ..reference.settings import Settings
from ..validation import require

TRAINING_OPTIONS = ("epochs", "learning_rate", "optimizer")
_UNLISTED = (str, Set, Mapping)  # These are collections too, but give no names in an order.


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `ABNDrift`, which documents them, that end with the fit. They are checked here."""

    x_ref_preprocessed: bool = False
    preprocess_fn: Callable[..., Any] | None = None
    preprocess_batch_fn: Callable[..., Any] | None = None
    y_ref: Any = None
    groups: Any = None
    times: Any = None
    subfolders: str = "auto"
    model: Any = None
    classes: Sequence[str] | None = None
    task: str | None = None
    output: str | int | None = None
    transform: Callable[..., Any] | None = None
    layer: str | None = None
    signals: Any = "all"
    train_size: float | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    optimizer: Any = None
    input_shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for name in "preprocess_fn", "preprocess_batch_fn", "transform":
            function = getattr(self, name)
            require(function is None or callable(function), f"{name} to be a function", function)
        if self.transform and (self.preprocess_fn or self.preprocess_batch_fn):
            raise ValueError(
                "Expected a transform or a preprocess_fn to make the model's input, got both. Leave one out."
            )
        if self.classes is not None:
            require(
                _are_names(self.classes), "classes to be a list of distinct names", self.classes
            )
        require(self.task in (None, *TASKS), f"a task among {TASKS}", self.task)
        require(self.subfolders in SUBFOLDERS, f"subfolders among {SUBFOLDERS}", self.subfolders)
        if self.train_size is not None:
            require(0 < self.train_size < 1, "a train_size between 0 and 1", self.train_size)
        if self.input_shape is not None:
            is_one_image = len(self.input_shape) in (2, 3)
            require(is_one_image, "input_shape to be that of one image", self.input_shape)

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raise a `ValueError` if any of these options was given, since for `reason` it would do nothing."""
        for name in names:
            if getattr(self, name) is not None:
                raise ValueError(f"{name}= would have no effect, because {reason}. Leave it out.")


def _are_names(classes: Any) -> bool:
    """Return whether a value is an ordered collection of one or more distinct names."""
    if not isinstance(classes, Collection) or isinstance(classes, _UNLISTED):
        return False
    names = [str(name) for name in classes]
    return len(names) > 0 and len(set(names)) == len(names)


def split_arguments(arguments: dict[str, Any]) -> tuple[Settings, FitOptions]:
    """Divide a detector's keyword arguments into those that outlive the fit and those that do not."""
    of_settings = {field.name for field in fields(Settings)}
    of_fit = {field.name for field in fields(FitOptions)}
    unknown = sorted(set(arguments) - of_settings - of_fit)
    if unknown:
        raise TypeError(f"Expected arguments among {sorted(of_settings | of_fit)}, got {unknown}.")
    settings = Settings(**{name: arguments[name] for name in of_settings & set(arguments)})
    return settings, FitOptions(**{name: arguments[name] for name in of_fit & set(arguments)})
