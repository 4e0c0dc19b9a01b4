"""How a save refers to a family of signals: by its name and its version."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..signals.family import VERSIONS, Family
from .codec import Codec, listed


def _load(saved: Sequence[Any]) -> Family:
    name, version = saved
    if (name, version) not in VERSIONS:
        raise ValueError(
            f"Expected families that this release computes, got version {version} of {name!r}. "
            "Upgrade abn-drift."
        )
    return VERSIONS[name, version]


FAMILIES = listed(Codec(lambda family: [family.name, family.version], _load))
