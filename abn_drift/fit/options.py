"""The arguments that only a fit needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from ..images.folders import SUBFOLDERS
from ..networks.heads import TASKS
from ..reference.settings import Settings
from ..validation import require

TRAINING = ["epochs", "learning_rate", "optimizer"]


@dataclass(frozen=True)
class FitOptions:
    """What only fitting needs. `ABNDrift` documents the fields."""

    x_ref_preprocessed: bool = False
    preprocess_fn: Callable[..., Any] | None = None
    preprocess_batch_fn: Callable[..., Any] | None = None
    y_ref: Any = None
    groups: Any = None
    times: Any = None
    subfolders: str = "auto"
    model: Any = None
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
        for name in ("preprocess_fn", "preprocess_batch_fn", "transform"):
            function = getattr(self, name)
            require(function is None or callable(function), f"{name} to be a function", function)
        if self.transform and (self.preprocess_fn or self.preprocess_batch_fn):
            raise ValueError(
                "Expected a transform or a preprocess_fn to make the model's input, got both. Leave one out."
            )
        require(self.task in (None, *TASKS), f"a task among {TASKS}", self.task)
        require(self.subfolders in SUBFOLDERS, f"subfolders among {SUBFOLDERS}", self.subfolders)
        size, shape = self.train_size, self.input_shape
        require(size is None or 0 < size < 1, "a train_size between 0 and 1", size)
        require(shape is None or len(shape) in (2, 3), "input_shape to be that of one image", shape)

    def refuse(self, names: list[str], reason: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise ValueError(f"{name}= would have no effect, because {reason}. Leave it out.")


def sort_out(arguments: dict[str, Any]) -> tuple[Settings, FitOptions]:
    settings, recipe = ({f.name for f in fields(cls)} for cls in (Settings, FitOptions))
    unknown = sorted(set(arguments) - settings - recipe)
    if unknown:
        raise TypeError(f"Expected arguments among {sorted(settings | recipe)}, got {unknown}.")
    return (
        Settings(**{k: v for k, v in arguments.items() if k in settings}),
        FitOptions(**{k: v for k, v in arguments.items() if k in recipe}),
    )
