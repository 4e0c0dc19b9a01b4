"""The arguments that a fitted detector still consults."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..images.spool import MAX_IMAGES
from ..validation import is_count, require


@dataclass(frozen=True)
class Settings:
    """What a fitted detector still consults. `ABNDrift` documents the fields."""

    p_val: float = 0.05
    min_distance: float = 0.0
    update_x_ref: dict[str, int] | None = None
    batch_size: int = 64
    seed: int = 0
    device: Any = None
    verbose: int = 1
    data_type: str | None = None

    def __post_init__(self) -> None:
        require(
            isinstance(self.p_val, Real) and 0 < self.p_val < 1,
            "a p_val between 0 and 1",
            self.p_val,
        )
        require(0 <= self.min_distance <= 1, "a min_distance from 0 to 1", self.min_distance)
        require(is_count(self.batch_size), "a whole batch_size of 1 or more", self.batch_size)
        require(
            is_count(self.seed, 0) and self.seed < 2**32,
            "a whole seed from 0 to 2**32 - 1",
            self.seed,
        )
        if self.update_x_ref is not None:
            rule = self.update_x_ref if isinstance(self.update_x_ref, dict) else {}
            require(
                list(rule) in (["last"], ["reservoir_sampling"])
                and all(is_count(size, 2) and size <= MAX_IMAGES for size in rule.values()),
                "update_x_ref to be {'last': N} or {'reservoir_sampling': N}, "
                f"with N from 2 to {MAX_IMAGES:,}",
                self.update_x_ref,
            )
            object.__setattr__(self, "update_x_ref", {k: int(size) for k, size in rule.items()})
        # NumPy's numbers overflow, and are saved as text.
        for name in ("p_val", "min_distance", "batch_size", "seed", "verbose"):
            plain = type(getattr(Settings, name))
            object.__setattr__(self, name, plain(getattr(self, name)))
