"""The named families of signals, and the share of the false-alarm rate that each test gets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Family(NamedTuple):
    """`ks` weighs its KS tests. `pooled` names its statistics in the permutation test."""

    ks: float = 0.0
    pooled: tuple[str, ...] = ()
    whitened: bool = False
    scored: bool = False


FAMILIES = {
    "attention": Family(0.015),
    "perception": Family(0.015),
    "attention_map": Family(0.015),
    "classes": Family(pooled=("peak",)),
    "embedding": Family(0.01, ("sum",), whitened=True, scored=True),
    "layers": Family(0.015, ("sum",), whitened=True, scored=True),
    "spectrum": Family(0.02, ("sum",), whitened=True, scored=True),
    "tone": Family(0.01, ("sum",), whitened=True),
    "layout": Family(0.02, ("sum", "peak"), whitened=True, scored=True),
    "marks": Family(0.02, ("peak",), whitened=True),
    "detail": Family(0.02, ("sum",), whitened=True, scored=True),
    "vectors": Family(0.015, ("sum",), whitened=True, scored=True),
    "outliers": Family(),
}
PAPER = ["attention", "perception", "attention_map"]

POOLED_WEIGHT = 0.065  # For each statistic.
COUNTS_WEIGHT = 0.19
TAIL_WEIGHT = 0.05
EXTREME_WEIGHT = 0.10


def resolve(signals: Any, views: Sequence[str] | None = None) -> list[str]:
    """The families to test. `views` are the reader's, which decide if "detail" and "vectors" exist."""
    available = [
        n for n in FAMILIES if views is None or n not in ("detail", "vectors") or n in views
    ]
    presets = {"all": available, "paper": PAPER}
    names = presets.get(signals, [signals]) if isinstance(signals, str) else list(signals)
    if not names or not set(names) <= set(available):
        raise ValueError(
            f"Expected signals to be 'all', 'paper' or a list from {available}, got {signals!r}."
        )
    return [
        name for name in available if name in names or (name == "vectors" and views is not None)
    ]


def is_ks_only(families: Sequence[str]) -> bool:
    """The paper's rule, which a `preprocess_fn`'s vectors join as a fourth family."""
    return set(families) <= {*PAPER, "vectors"}


def needs_fitting(families: Sequence[str]) -> bool:
    """Whether testing these needs whitening, and so images that are never tested against."""
    return not (is_ks_only(families) or set(families) <= {*PAPER, "classes"})
