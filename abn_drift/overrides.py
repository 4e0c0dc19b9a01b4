"""Changing a library's process-wide settings for the length of one call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def overridden(settings: MutableMapping[str, Any], values: Mapping[str, Any]) -> Iterator[None]:
    before = {key: settings[key] for key in values if key in settings}
    settings.update(values)
    try:
        yield
    finally:
        for key in values.keys() - before.keys():
            settings.pop(key, None)
        settings.update(before)
