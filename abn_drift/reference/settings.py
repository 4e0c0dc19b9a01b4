"""The arguments that a fitted detector still consults."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..images.spool import MAX_IMAGES
from ..validation import is_count, require

UPDATE_RULES = ("last", "reservoir_sampling")


@dataclass(frozen=True)
class Settings:
    """The arguments of `ABNDrift`, which documents them, that outlive the fit. They are checked here."""

    p_val: float = 0.05
    min_distance: float = 0.0
    update_x_ref: dict[str, int] | None = None
    batch_size: int = 64
    seed: int = 0
    device: Any = None
    verbose: int = 1
    data_type: str | None = None
    keep_pictures: bool = True

    def __post_init__(self) -> None:
        is_level = isinstance(self.p_val, Real) and 0 < self.p_val < 1
        require(is_level, "a p_val between 0 and 1", self.p_val)
        require(0 <= self.min_distance <= 1, "a min_distance from 0 to 1", self.min_distance)
        require(is_count(self.batch_size), "a whole batch_size of 1 or more", self.batch_size)
        require(
            self.keep_pictures in (True, False),
            "keep_pictures to be True or False",
            self.keep_pictures,
        )
        is_seed = is_count(self.seed, 0) and self.seed < 2**32
        require(is_seed, "a whole seed from 0 to 2**32 - 1", self.seed)

        # NumPy's numbers overflow, and would be saved as text, so they become Python's own.
        for name in "p_val", "min_distance":
            object.__setattr__(self, name, float(getattr(self, name)))
        for name in "batch_size", "seed", "verbose":
            object.__setattr__(self, name, int(getattr(self, name)))
        if self.update_x_ref is not None:
            object.__setattr__(self, "update_x_ref", _checked_rule(self.update_x_ref))


def _checked_rule(rule: Any) -> dict[str, int]:
    expected = (
        "update_x_ref to be {'last': N} or {'reservoir_sampling': N}, "
        f"with N from 2 to {MAX_IMAGES:,}"
    )
    require(isinstance(rule, dict) and len(rule) == 1, expected, rule)
    ((name, size),) = rule.items()
    require(name in UPDATE_RULES and is_count(size, 2) and size <= MAX_IMAGES, expected, rule)
    return {name: int(size)}
