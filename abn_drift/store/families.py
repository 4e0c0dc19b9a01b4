"""How a save names families."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..signals import families
from .records import Codec


def _families(saved: Sequence[Sequence[Any]]) -> list[families.Family]:
    for name, version in saved:
        if name not in families.FAMILIES or families.FAMILIES[name].version != version:
            raise ValueError(
                f"Expected families that this release computes, got version {version} of {name!r}. "
                "Upgrade abn-drift."
            )
    return [families.FAMILIES[name] for name, _ in saved]


FAMILIES = Codec(lambda each: [[family.name, family.version] for family in each], _families)
