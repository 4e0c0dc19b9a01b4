"""A family: one named set of per-image signals, and the way to compute it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..table import Table
from .inputs import Inputs

Shape = tuple[int, int, int]  # The working height, width and channels.
Parts = dict[str, tuple[int, ...]]  # Each part's name and shape. A -1 takes all that is left.

# Every version of every family, by name and version. A save names those that it uses.
VERSIONS: dict[tuple[str, int], Family] = {}


@dataclass(frozen=True, eq=False)
class Family:
    """One kind of signal, such as the spectrum, with a fixed number of values for each image.

    A save holds signals and no images, so what a version computes must never change. To improve a
    family, register it again with a higher `version` and the same `parts`. New fits then use that one,
    and old saves keep theirs. Versions of one family compare as equal, since they fill the same column.

    Attributes
    ----------
    name : str
    source : "network", "pixels", "function" or "scaler"
        What gives it: the network, the pixels alone, the user's `preprocess_fn`, or a reference's
        `Scaler`, which derives it from other families.
    version : int
    compute : callable, optional
        Takes the `Inputs` of n images, and returns an array of n rows. The scaler's families have none.
        Nor have those of a model's answers, since `tasks.summarise` gives them all at once.
    view : str
        The view of the images that it reads.
    needs : str
        The task or the part, such as "map", that a network must give. Empty if any will do.
    column : str
        The column of a table that holds it. The default is `name`.
    parts : callable, optional
        Takes the working shape, and returns the names and shapes of the family's consecutive parts.
    transform : callable
        Takes the column, and returns the values that the batch tests read.
    whitened : bool
        Whether the scaler whitens it.
    decorrelated : bool
        Whether whitening mixes its columns, or only standardises each.
    own_units : bool
        Whether it comes in arbitrary units, so that `min_spread` is relative to its own spread.
    min_spread : float
        No column is taken to have a smaller standard deviation than this.
    in_outlier_score : bool
        Whether an image's distance in this family adds to its outlier score.
    is_score : bool
        Whether only high values are drift.
    is_fault : bool
        Whether high values also mean a fault.
    of_network : slice, optional
        Those of its tested values that depend on the network. For a family of the network, that is all by
        default, and otherwise none.
    of_branch : bool
        Whether it depends on the attention branch that a fit trains on top of a user's classifier.
    """

    name: str
    source: Literal["network", "pixels", "function", "scaler"]
    version: int = 1
    compute: Callable[[Inputs], np.ndarray] | None = None
    view: str = "pixels"
    needs: str = ""
    column: str = ""
    parts: Callable[[Shape], Parts] | None = None
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray
    whitened: bool = False
    decorrelated: bool = True
    own_units: bool = False
    min_spread: float = 0.01
    in_outlier_score: bool = False
    is_score: bool = False
    is_fault: bool = False
    of_network: slice | None = None
    of_branch: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "column", self.column or self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name and version, since the functions that it holds cannot be pickled."""
        return _registered, (self.name, self.version)

    def sees_training(self, width: int, trained_here: bool) -> np.ndarray:
        """Return in which of its `width` tested values the images that the fit trained on look different.

        The fit trained the whole network if it was `trained_here`, and else at most an attention branch.
        """
        sees = np.zeros(width, bool)
        if not (trained_here or self.of_branch):
            return sees
        if self.of_network is not None:
            sees[self.of_network] = True
        elif self.source == "network":
            sees[:] = True
        return sees

    def can_use(self, offered: Collection[str]) -> bool:
        """Return whether the views and the network's parts that are `offered` are enough for it."""
        return self.view in offered and (not self.needs or self.needs in offered)

    def of(self, signals: Table) -> np.ndarray:
        """Return its column, with a row for each image."""
        return signals[self.column]

    def tested(self, signals: Table) -> np.ndarray:
        """Return what the batch tests read, of shape (n_images, n_values)."""
        values = self.transform(self.of(signals))
        return values.reshape(len(values), math.prod(values.shape[1:]))

    def named(self, values: np.ndarray, shape: Shape) -> dict[str, np.ndarray]:
        """Split the last axis of this family's values into its parts, each in its own shape."""
        assert self.parts
        parts = {}
        rest = values
        for name, size in self.parts(shape).items():
            count = rest.shape[-1] if -1 in size else math.prod(size)
            parts[name] = rest[..., :count].reshape((*values.shape[:-1], *size))
            rest = rest[..., count:]
        return parts


def _registered(name: str, version: int) -> Family:
    return VERSIONS[name, version]
